#include "quantize/safe_forms.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/idioms.h"
#include "graph/operands.h"
#include "htp/remedies.h"
#include "htp/sums.h"

namespace wavefold {
namespace {

class SafeForms {
 public:
  SafeForms(const Roles& roles, Builder& builder) : roles_(roles), builder_(builder) {}

  std::optional<Node> of(const Node& node) {
    for (const auto spell : {&SafeForms::spell_clip, &SafeForms::spell_filling,
                             &SafeForms::spell_long_sum, &SafeForms::spell_outer_product,
                             &SafeForms::spell_as_division, &SafeForms::drop_guard_against_nan}) {
      if (auto last = (this->*spell)(node)) return last;
    }
    return std::nullopt;
  }

 private:
  /// Rewrites a Clip as Relu, Max and Min, because the compiler drops a quantized Clip that follows
  /// a convolution, and relies on the output grid's range to clamp.
  std::optional<Node> spell_clip(const Node& node) {
    if (!is_op(node, "Clip")) return std::nullopt;
    const TensorId low = input_at(node, 1);
    const TensorId high = input_at(node, 2);
    const auto is_fit = [&](TensorId id) { return id == kNoTensor || roles_.is_known(id); };
    if (!is_fit(low) || !is_fit(high)) return std::nullopt;
    // Exporters state a missing bound as the largest float, or as infinity.
    const auto bounds = [&](TensorId id) {
      return id != kNoTensor &&
             std::abs(builder_.values(id)[0]) < std::numeric_limits<float>::max();
    };
    Node last{.op = "Identity", .inputs = {node.inputs[0]}};
    if (bounds(low) && builder_.values(low)[0] == 0) {
      last.op = "Relu";
    } else if (bounds(low)) {
      last = {.op = "Max", .inputs = {node.inputs[0], low}};
    }
    if (bounds(high)) {
      const TensorId x =
          bounds(low) ? builder_.compute(last, builder_.shape(node.outputs[0])) : node.inputs[0];
      last = {.op = "Min", .inputs = {x, high}};
    }
    return last;
  }

  /// Rewrites a Pad with a nonzero value as a Sub, a Pad with zeros and an Add. The compiler
  /// miscomputes a quantized Pad between two convolutions, unless the Pad adds zeros.
  std::optional<Node> spell_filling(const Node& node) {
    const TensorId value = input_at(node, 2);
    if (!is_op(node, "Pad") || !roles_.is_known(value) ||
        attribute<std::string>(node, "mode", "constant") != "constant") {
      return std::nullopt;
    }
    const float filling = builder_.values(value)[0];
    if (filling == 0 || !std::isfinite(filling)) return std::nullopt;
    Node pad{.op = "Pad", .inputs = node.inputs};
    pad.inputs[0] = builder_.compute({.op = "Sub", .inputs = {node.inputs[0], value}},
                                     builder_.shape(node.inputs[0]));
    pad.inputs[2] = kNoTensor;
    if (pad.inputs.size() == 3) pad.inputs.pop_back();
    const TensorId padded = builder_.compute(std::move(pad), builder_.shape(node.outputs[0]));
    return Node{.op = "Add", .inputs = {padded, value}};
  }

  /// Expands one operand of a Mul that broadcasts both. With a batch of several, the compiler can
  /// miscompute such a quantized product, as in a mask made of a row and a column.
  std::optional<Node> spell_outer_product(const Node& node) {
    if (!is_op(node, "Mul") || node.inputs.size() != 2) return std::nullopt;
    const Shape shape = builder_.shape(node.outputs[0]);
    const auto is_whole = [&](TensorId id) {
      return element_count(builder_.shape(id)) == element_count(shape);
    };
    if (shape.size() < 3 || shape[0] == 1 || std::ranges::any_of(node.inputs, is_whole))
      return std::nullopt;
    const std::size_t signal = roles_.is_known(node.inputs[0]) ? 1 : 0;
    const TensorId whole = builder_.compute(
        {.op = "Expand", .inputs = {node.inputs[signal], builder_.integers(shape)}}, shape);
    return Node{.op = "Mul", .inputs = {whole, node.inputs[1 - signal]}};
  }

  /// The spatial axes of a pool whose one window is its whole input. None for any other pool.
  [[nodiscard]] std::optional<Shape> axes_of_global_pool(const Node& pool) const {
    const Shape input = builder_.shape(pool.inputs[0]);
    const auto kernel = attribute<Shape>(pool, "kernel_shape", {});
    if (input.size() != kernel.size() + 2 ||
        !std::equal(kernel.begin(), kernel.end(), input.begin() + 2) ||
        is_padded_average(roles_.graph, pool)) {
      return std::nullopt;
    }
    const Shape axes = first_integers(std::ssize(input));
    return Shape(axes.begin() + 2, axes.end());
  }

  /// Splits a long sum or mean into shorter reductions, since the chip's quantized sum can
  /// overflow.
  std::optional<Node> spell_long_sum(const Node& node) {
    if (terms_summed_by(roles_.graph, node) <= kSafeSum) return std::nullopt;
    const auto axes =
        is_op(node, "AveragePool") ? axes_of_global_pool(node) : reduced_axes(roles_.graph, node);
    if (!axes) return std::nullopt;
    const TensorId result = reduced_in_steps(
        builder_, node.op == "ReduceSum" ? node.op : "ReduceMean", node.inputs[0], *axes);
    return Node{.op = "Reshape",
                .inputs = {result, builder_.integers(builder_.shape(node.outputs[0]))}};
  }

  /// Rewrites a product with a number as a Div if a Where reads it. The compiler accepts such a
  /// quantized Mul, but the graph then fails to run.
  std::optional<Node> spell_as_division(const Node& node) {
    const auto is_where = [&](std::int32_t reader) {
      return is_op(roles_.graph.nodes[reader], "Where");
    };
    if (!is_op(node, "Mul") ||
        std::ranges::none_of(roles_.links.readers[node.outputs[0]], is_where))
      return std::nullopt;
    for (const std::size_t side : {0, 1}) {
      const TensorId number = input_at(node, 1 - side);
      const float factor = roles_.scalar(number);
      if (!std::isnormal(factor)) continue;
      const TensorId divisor = builder_.constant(
          float_weights({1 / factor}, builder_.shape(number)), ElementType::Float32);
      return Node{.op = "Div", .inputs = {node.inputs[side], divisor}};
    }
    return std::nullopt;
  }

  /// Drops a Where that replaces a Softmax's NaNs. A quantized Softmax gives none, and a chip with
  /// no fp16 has no IsNaN.
  std::optional<Node> drop_guard_against_nan(const Node& node) {
    if (!is_op(node, "Where")) return std::nullopt;
    const Producer producer = producer_in(roles_.graph, roles_.links);
    const TensorId x = input_at(node, 2);
    const Node* test = producer(node.inputs[0]);
    const Node* writer = producer(x);
    if (test == nullptr || writer == nullptr || !is_op(*test, "IsNaN") ||
        !is_op(*writer, "Softmax") || input_at(*test, 0) != x ||
        builder_.shape(x) != builder_.shape(node.outputs[0])) {
      return std::nullopt;
    }
    return Node{.op = "Identity", .inputs = {x}};
  }

  const Roles& roles_;
  Builder& builder_;
};

}  // namespace

std::optional<Node> safe_form(const Roles& roles, Builder& builder, const Node& node) {
  return SafeForms(roles, builder).of(node);
}

}  // namespace wavefold
