#include "htp/remedies.h"

#include <algorithm>
#include <set>

#include "graph/operands.h"
#include "graph/ops.h"
#include "graph/slide.h"
#include "htp/chips.h"
#include "htp/habits.h"
#include "htp/sums.h"

namespace wavefold {
namespace {

Index terms_in_a_sum(const Shape& shape, const Shape& axes) {
  Index terms = 1;
  for (const Index axis : axes) terms *= shape[axis];
  return terms;
}

TensorId reduced_in_slices(Builder& builder, const std::string& op, TensorId x, Index axis) {
  const auto grid = builder.quantization(x);
  const Index size = builder.size(x, axis);
  if (size <= kSafeSum) return builder.reduce(op, x, {axis}, grid);
  TensorId total = kNoTensor;
  for (Index begin = 0; begin < size; begin += kSafeSum) {
    const Index count = std::min(size - begin, kSafeSum);
    TensorId part = builder.reduce(op, builder.slice(x, axis, begin, begin + count), {axis}, grid);
    if (op == "ReduceMean")
      part = times(builder, part, static_cast<float>(count) / static_cast<float>(size));
    total = total == kNoTensor ? part
                               : builder.compute({.op = "Add", .inputs = {total, part}},
                                                 builder.shape(part), grid);
  }
  return total;
}

bool starts_layer_norm(const Graph& graph, const Producer& producer, const Node& node) {
  if (input_at(node, 0) == kNoTensor) return false;
  if (node.op == "LayerNormalization") return true;
  const Node* mean = node.op == "Sub" ? producer(input_at(node, 1)) : nullptr;
  return mean != nullptr && mean->op == "ReduceMean" &&
         reduced_axes(graph, *mean) == Shape{std::ssize(shape_or_empty(graph, node.inputs[0])) - 1};
}

bool is_mixed_row_of_16(const Graph& graph, const Producer& producer, TensorId id) {
  Shape samples = shape_or_empty(graph, id);
  bool is_transposed = false;
  const Node* writer = producer(id);
  for (; writer != nullptr && macs(graph, *writer) == 0; writer = producer(input_at(*writer, 0)))
    is_transposed = is_transposed != (writer->op == "Transpose");
  if (writer == nullptr || samples.size() < 3) return false;
  const bool has_channels_first = writer->op.starts_with("Conv") != is_transposed;
  samples.erase(has_channels_first ? samples.begin() + 1 : samples.end() - 1);
  return samples.back() == 16 && element_count({samples.begin() + 1, samples.end()}) == 16;
}

}  // namespace

bool halo_outruns_folded_row(Index length, Index halo) {
  return fills_tile_rows(length) && halo > length / kTileHeight;
}

Producer producer_in(const Graph& graph, const Links& links) {
  return [&](TensorId id) -> const Node* {
    while (id != kNoTensor && links.producer[id] >= 0) {
      const Node& node = graph.nodes[links.producer[id]];
      if (!is_quantize(node) && !is_dequantize(node)) return &node;
      id = input_at(node, 0);
    }
    return nullptr;
  };
}

const Node* origin_of(const Producer& producer, TensorId x) {
  const Node* node = x == kNoTensor ? nullptr : producer(x);
  while (node != nullptr && (node->op == "Transpose" || node->op == "Reshape"))
    node = input_at(*node, 0) == kNoTensor ? nullptr : producer(node->inputs[0]);
  return node;
}

bool repeats_a_plane(const Shape& operand, const Shape& result) {
  return result.size() > 2 && operand.size() > 1 && result.end()[-3] > 1 &&
         std::min(operand.end()[-2], operand.back()) > 1 &&
         (operand.size() == 2 || operand.end()[-3] == 1);
}

std::vector<const Node*> broadcasts_ahead_of_norm(const Graph& graph, const Producer& producer,
                                                  const Node& node) {
  if (!starts_layer_norm(graph, producer, node)) return {};
  std::vector<const Node*> found;
  std::set<const Node*> seen{nullptr};
  for (std::vector<TensorId> open{node.inputs[0]}; !open.empty();) {
    const Node* writer = producer(open.back());
    open.pop_back();
    if (!seen.insert(writer).second) continue;
    const bool combines = is_one_of(*writer, {"Add", "Mul"});
    if (!combines && op_of(*writer).name != "Gelu") continue;
    const auto repeats = [&](TensorId id) {
      return repeats_a_plane(shape_or_empty(graph, id), shape_or_empty(graph, writer->outputs[0]));
    };
    if (combines && std::ranges::any_of(writer->inputs, repeats)) found.push_back(writer);
    open.insert(open.end(), writer->inputs.begin(), writer->inputs.end());
  }
  return found;
}

std::vector<std::size_t> spoiled_tanh_factors(const Graph& graph, const Producer& producer,
                                              const Node& node) {
  std::vector<std::size_t> positions;
  if (node.op != "Mul" || node.inputs.size() != 2) return positions;
  for (const std::size_t position : {0, 1}) {
    const TensorId id = node.inputs[position];
    const Node* tanh = producer(id);
    if (tanh == nullptr || tanh->op != "Tanh") continue;
    const auto& grid = graph.tensors[id].quantization;
    if (grid && element_bytes(grid->stored) == 2 &&
        element_count(shape_or_empty(graph, node.inputs[1 - position])) > 1 &&
        is_mixed_row_of_16(graph, producer, id)) {
      positions.push_back(position);
    }
  }
  return positions;
}

bool is_unfolded_padded_conv(const Graph& graph, const Node& node) {
  const auto is_positive = [](Index pad) { return pad > 0; };
  return node.op == "Conv" && !node.inputs.empty() &&
         std::ranges::any_of(attribute<Shape>(node, "pads", {}), is_positive) &&
         !folds_by_itself(graph, node);
}

TensorId copied(Builder& builder, TensorId x, Index axis) {
  return builder.slice(builder.pad(x, axis, 0, 1), axis, 0, builder.size(x, axis));
}

void copy_inputs(Builder& builder, Node& node, const std::vector<std::size_t>& positions) {
  for (const std::size_t position : positions) {
    TensorId& x = node.inputs[position];
    x = copied(builder, x, std::ssize(builder.shape(x)) - 1);
  }
}

TensorId realigned(Builder& builder, TensorId x, Index axis) {
  // A Where's output starts on a tile's border, and unlike an activation, a Where rounds nothing.
  return builder.slice(padded_twice(builder, x, axis, 0, 1, kNoTensor), axis, 0,
                       builder.size(x, axis));
}

TensorId padded_twice(Builder& builder, TensorId x, Index axis, Index before, Index after,
                      TensorId value) {
  if (before + after == 0) return x;
  Shape shape(builder.shape(x).size(), 1);
  shape[axis] = before + builder.size(x, axis) + after;
  std::vector<std::uint8_t> keep(shape[axis]);
  std::fill(keep.begin() + before, keep.end() - after, 1);
  const TensorId mask =
      builder.constant(make_weights(ElementType::Bool, std::move(keep), shape), ElementType::Bool);
  return builder.where(mask, builder.pad(x, axis, before, after),
                       value == kNoTensor ? builder.zero_like(x) : value);
}

TensorId safe_to_fold(Builder& builder, TensorId x) {
  const Node* conv = origin_of([&](TensorId id) { return builder.producer(id); }, x);
  const bool is_at_risk = conv != nullptr && is_unfolded_padded_conv(builder.graph(), *conv);
  return is_at_risk ? copied(builder, x, 2) : x;
}

bool spoils_16_bit_weights(const Graph& graph, const Node& node) {
  constexpr Index kMostTaps = 8;
  const TensorId id = is_one_of(node, {"Conv", "ConvTranspose"}) ? input_at(node, 1) : kNoTensor;
  if (id == kNoTensor || !graph.tensors[id].shape) return false;
  const Shape& weights = *graph.tensors[id].shape;
  const Index axes = std::max<Index>(std::ssize(weights) - 2, 0);
  const Slides slides(node, axes);
  for (Index axis = 0; axis < axes; ++axis) {
    const Index taps = weights[axis + 2];
    if ((taps > 1 && slides.dilation(axis) > 1) || taps > kMostTaps * slides.stride(axis))
      return true;
  }
  return false;
}

Index terms_summed_by(const Graph& graph, const Node& node) {
  if (is_op(node, "AveragePool")) return element_count(attribute<Shape>(node, "kernel_shape", {}));
  const bool adds = is_one_of(node, {"ReduceMean", "ReduceSum", "GlobalAveragePool"});
  const auto axes = adds ? reduced_axes(graph, node) : std::nullopt;
  return axes ? terms_in_a_sum(*graph.tensors[node.inputs[0]].shape, *axes) : 0;
}

TensorId times(Builder& builder, TensorId x, float factor) {
  constexpr std::uint16_t kSteps = 1 << 15;
  const auto grid = builder.quantization(x);
  Weights number = float_weights({factor}, {});
  if (grid) {
    number = make_weights(ElementType::UInt16, std::vector{kSteps}, {});
    number.quantization = {ElementType::UInt16, {factor / kSteps}, {0}, 0, grid->domain};
  }
  return builder.compute({.op = "Mul", .inputs = {x, builder.constant(number, builder.type(x))}},
                         builder.shape(x), grid);
}

TensorId reduced_in_steps(Builder& builder, const std::string& op, TensorId x, Shape axes) {
  while (terms_in_a_sum(builder.shape(x), axes) > kSafeSum) {
    const auto longest =
        std::ranges::max_element(axes, {}, [&](Index axis) { return builder.size(x, axis); });
    x = reduced_in_slices(builder, op, x, *longest);
    axes.erase(longest);
    if (terms_in_a_sum(builder.shape(x), axes) == 1) return x;
  }
  return builder.reduce(op, x, axes, builder.quantization(x));
}

TensorId unfused(Builder& builder, TensorId x) {
  // The compiler merges nothing across a Slice of channels.
  const Node* writer = builder.producer(x);
  if (writer != nullptr && writer->op == "Slice" &&
      builder.size(writer->inputs[0], 1) != builder.size(x, 1))
    return x;
  return builder.compute({.op = "LeakyRelu", .inputs = {x}, .attributes = {{"alpha", 1.0F}}},
                         builder.shape(x));
}

}  // namespace wavefold
