#include "padded/tails.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/operands.h"
#include "graph/ops.h"
#include "graph/weights.h"
#include "padded/op_rules.h"
#include "padded/scores.h"
#include "padded/skew.h"

namespace wavefold {
namespace {

bool is_held_by_npu(const Tensor& tensor) {
  return tensor.shape && std::ssize(*tensor.shape) <= kHighestRank &&
         (is_float(tensor.type) || tensor.type == ElementType::Bool);
}

class Deriver {
 public:
  Deriver(const OpenModel& model, const Marks& allowed, LengthRange& range)
      : model_(model),
        graph_(model.graph),
        allowed_(allowed),
        range_(range),
        rules_{decltype(rules_.masks)(graph_.nodes.size()),
               decltype(rules_.tails)(graph_.tensors.size())} {}

  PaddingRules run() && {
    for (TensorId id = 0; id < std::ssize(graph_.tensors); ++id) {
      const auto& sizes = model_.lengths.facts[id].sizes;
      if (sizes && model_.is_steady(id)) rules_.tails[id] = Tails(sizes->size());
    }
    for (std::int32_t index = 0; index < std::ssize(graph_.nodes); ++index) {
      const Node& node = graph_.nodes[index];
      if (rules_.masks[index] || model_.is_steady(node)) continue;
      if (model_.follows_from_lengths(node)) {
        visit_constant(node);
      } else if (allowed_[index] && suits_npu(node) && !visit_skew(index)) {
        visit(index);
      }
    }
    return std::move(rules_);
  }

 private:
  bool is_covered(TensorId id) {
    const auto& sizes = model_.lengths.facts[id].sizes;
    return sizes && std::ranges::all_of(*sizes, [&](auto& size) { return range_.covers(size); });
  }

  /// The tails of an operand. A tensor from outside the part needs a law for each size, so that the
  /// runtime can pad it.
  std::optional<Tails> tails_of(TensorId id) {
    if (rules_.tails[id]) return is_covered(id) ? rules_.tails[id] : std::nullopt;
    const auto has_law = [&](const Length& size) { return !size.varies() || range_.law_of(size); };
    const auto& sizes = model_.lengths.facts[id].sizes;
    if (!sizes || model_.grows[id] || !std::ranges::all_of(*sizes, has_law)) return std::nullopt;
    return Tails(sizes->size(), {.is_zero = true});
  }

  [[nodiscard]] bool leaves_fp16(TensorId id) const {
    const Tensor& tensor = graph_.tensors[id];
    return tensor.data && tensor.type == ElementType::Float32 &&
           element_count(*tensor.shape) == 1 &&
           std::abs(to_floats({.data = tensor.data})[0]) > kLargestFp16;
  }

  [[nodiscard]] bool suits_npu(const Node& node) const {
    const std::vector<TensorId> values = value_inputs(node);
    const auto is_operand = [&](TensorId id) {
      if (std::ranges::count(values, id) == 0)
        return model_.is_from_length[id] || model_.is_steady(id);
      const bool is_unbounded =
          leaves_fp16(id) && !is_op(node, "Clip") &&
          !(is_op(node, "Where") && feeds_only_softmax(model_, node.outputs[0]));
      return is_held_by_npu(graph_.tensors[id]) && !is_unbounded;
    };
    const auto is_result = [&](TensorId id) {
      return id == kNoTensor || is_held_by_npu(graph_.tensors[id]);
    };
    // The input of a Log is often too small for fp16, such as the power of a quiet band.
    return !is_op(node, "Log") && node.captures.empty() && !node.outputs.empty() &&
           node.outputs[0] != kNoTensor && std::ranges::all_of(reads_of(node), is_operand) &&
           std::ranges::all_of(node.outputs, is_result);
  }

  /// Whether the true elements lie within the padded tensor, for every true and padded length.
  bool fits(TensorId id, const Tails& tails) {
    if (id == kNoTensor) return true;
    if (!is_covered(id)) return false;
    return std::ranges::equal(
        *model_.lengths.facts[id].sizes, tails, [&](const Length& size, const Tail& tail) {
          return range_.never_falls(tail.offset) && range_.never_falls(size - tail.offset) &&
                 range_.is_at_most(1, size);
        });
  }

  std::optional<OpOutcome> outcome_of(const Node& node) {
    std::map<TensorId, Tails> operands;
    for (const TensorId id : is_op(node, "Range") ? std::vector<TensorId>() : value_inputs(node)) {
      auto tails = tails_of(id);
      if (!tails) return std::nullopt;
      operands[id] = std::move(*tails);
    }
    const auto is_written = [&](TensorId id) { return id == kNoTensor || is_covered(id); };
    if (!std::ranges::all_of(node.outputs, is_written)) return std::nullopt;
    auto outcome = by_op_rule(model_, node, operands, range_);
    const auto fits_outcome = [&](TensorId id) { return fits(id, outcome->tails); };
    return outcome && std::ranges::all_of(node.outputs, fits_outcome) ? outcome : std::nullopt;
  }

  void write(const Node& node, const Tails& tails) {
    for (const TensorId id : node.outputs) {
      if (id != kNoTensor) rules_.tails[id] = tails;
    }
  }

  /// A tensor that depends on the length alone is a constant if padding does not change its true
  /// elements. Otherwise the CPU computes it.
  void visit_constant(const Node& node) {
    const auto is_constant_too = [&](TensorId id) { return rules_.tails[id].has_value(); };
    if (node.outputs[0] == kNoTensor ||
        !(is_op(node, "Range") || std::ranges::all_of(value_inputs(node), is_constant_too))) {
      return;
    }
    if (const auto outcome = outcome_of(node); outcome && outcome->masks.empty())
      write(node, outcome->tails);
  }

  void visit(std::int32_t index) {
    auto outcome = outcome_of(graph_.nodes[index]);
    if (!outcome) return;
    write(graph_.nodes[index], outcome->tails);
    rules_.masks[index] = std::move(outcome->masks);
  }

  bool visit_skew(std::int32_t index) {
    const auto skew = skew_from(model_, index, allowed_, range_);
    if (!skew) return false;
    const Node& first = graph_.nodes[index];
    auto tails = tails_of(first.inputs[skew->source_position]);
    if (!tails || !range_.is_steady((*tails)[tails->size() - 2].offset)) return false;
    Tail& columns = tails->back();
    std::vector<Masking> masks;
    if (skew->reads_outside && !columns.is_zero) {
      if (!range_.is_steady(columns.offset)) return false;
      masks.push_back({skew->source_position, {std::ssize(*tails) - 1}});
    }
    const Tail shifted{columns.offset - skew->first,
                       skew->reads_all && (columns.is_zero || !masks.empty())};
    for (Tail& tail : *tails) tail.is_zero = false;
    columns = shifted;
    if (!fits(skew->output, *tails)) return false;
    for (const std::int32_t node : skew->nodes) {
      rules_.masks[node].emplace();
      write(graph_.nodes[node], {});
    }
    rules_.masks[index] = std::move(masks);
    rules_.tails[skew->output] = std::move(tails);
    return true;
  }

  const OpenModel& model_;
  const Graph& graph_;
  const Marks& allowed_;
  LengthRange& range_;
  PaddingRules rules_;
};

}  // namespace

PaddingRules padding_rules(const OpenModel& model, const Marks& allowed, LengthRange& range) {
  return Deriver(model, allowed, range).run();
}

}  // namespace wavefold
