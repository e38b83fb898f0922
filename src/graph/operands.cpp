#include "graph/operands.h"

#include <algorithm>
#include <numeric>

#include "graph/ops.h"
#include "graph/weights.h"

namespace wavefold {
namespace {

Run sliced_run(Index size, Index begin, Index end, Index step) {
  step = std::clamp(step, -size, size);
  const Index lowest = step > 0 ? 0 : -1;
  const Index highest = step > 0 ? size : size - 1;
  begin = std::clamp(positive_axis(begin, size), Index{0}, highest);
  end = std::clamp(positive_axis(end, size), lowest, highest);
  return {.first = begin,
          .count = ceil_div(step > 0 ? end - begin : begin - end, std::abs(step)),
          .step = step};
}

}  // namespace

std::optional<Shape> integers_operand(const Graph& graph, const Node& node, std::size_t position,
                                      std::string_view name, const Shape& fallback) {
  if (input_at(node, position) != kNoTensor) return integers_of(graph, node.inputs[position]);
  return attribute<Shape>(node, name, fallback);
}

std::optional<Shape> reduced_axes(const Graph& graph, const Node& node) {
  const TensorId x = input_at(node, 0);
  auto axes = integers_operand(graph, node, 1, "axes", {});
  if (!axes || x == kNoTensor || !graph.tensors[x].shape) return std::nullopt;
  const Index rank = std::ssize(*graph.tensors[x].shape);
  if (axes->empty() && attribute<Index>(node, "noop_with_empty_axes", 0) == 0) {
    for (Index axis = node.op.starts_with("Global") ? 2 : 0; axis < rank; ++axis)
      axes->push_back(axis);
  }
  for (Index& axis : *axes) axis = positive_axis(axis, rank);
  const auto is_outside = [&](Index axis) { return axis < 0 || axis >= rank; };
  return axes->empty() || std::ranges::any_of(*axes, is_outside) ? std::nullopt : axes;
}

std::vector<Index> Run::indices() const {
  std::vector<Index> kept(count);
  for (Index i = 0; i < count; ++i) kept[i] = first + (i * step);
  return kept;
}

std::optional<std::vector<Run>> sliced_runs(const Graph& graph, const Node& node) {
  const Shape& input = *graph.tensors[node.inputs[0]].shape;
  const auto begins = integers_of(graph, input_at(node, 1));
  const auto ends = integers_of(graph, input_at(node, 2));
  if (!begins || !ends || begins->size() != ends->size()) return std::nullopt;
  const auto axes = integers_operand(graph, node, 3, "", first_integers(std::ssize(*begins)));
  const auto steps = integers_operand(graph, node, 4, "", Shape(begins->size(), 1));
  if (!axes || !steps || axes->size() != begins->size() || steps->size() != begins->size()) {
    return std::nullopt;
  }
  std::vector<Run> runs;
  for (const Index size : input) runs.push_back({.count = size});
  for (std::size_t i = 0; i < axes->size(); ++i) {
    const Index axis = positive_axis((*axes)[i], std::ssize(input));
    if (axis < 0 || axis >= std::ssize(input) || (*steps)[i] == 0) return std::nullopt;
    runs[axis] = sliced_run(input[axis], (*begins)[i], (*ends)[i], (*steps)[i]);
  }
  return runs;
}

std::optional<std::vector<Padding>> padding_of(const Graph& graph, const Node& node) {
  constexpr Index kLargest = Index{1} << 32;
  const Index rank = std::ssize(*graph.tensors[node.inputs[0]].shape);
  const auto pads = integers_of(graph, input_at(node, 1));
  const auto axes = integers_operand(graph, node, 3, "", first_integers(rank));
  const auto is_huge = [](Index amount) { return amount < -kLargest || amount > kLargest; };
  if (!pads || !axes || pads->size() != 2 * axes->size() || std::ranges::any_of(*pads, is_huge))
    return std::nullopt;
  std::vector<Padding> padding(rank);
  for (std::size_t i = 0; i < axes->size(); ++i) {
    const Index axis = positive_axis((*axes)[i], rank);
    if (axis < 0 || axis >= rank) return std::nullopt;
    padding[axis] = {(*pads)[i], (*pads)[i + axes->size()]};
  }
  return padding;
}

bool pads_with_zeros(const Graph& graph, const Node& node) {
  if (!is_op(node, "Pad") || attribute<std::string>(node, "mode", "constant") != "constant")
    return false;
  if (input_at(node, 2) == kNoTensor) return true;
  const Constant& value = graph.tensors[node.inputs[2]].data;
  return value &&
         std::ranges::all_of(value().view, [](std::byte own) { return own == std::byte{0}; });
}

std::vector<TensorId> value_inputs(const Node& node) {
  if (is_op(node, "ConstantOfShape")) return {};
  const bool moves_first =
      op_of(node).family == Family::Reshape || node.op.starts_with("Reduce") ||
      is_one_of(node, {"Expand", "Gather", "Pad", "Resize", "Slice", "Split", "Tile"});
  return moves_first && input_at(node, 0) != kNoTensor ? std::vector{node.inputs[0]}
                                                       : reads_of(node);
}

Shape first_integers(Index count) {
  Shape integers(count);
  std::iota(integers.begin(), integers.end(), 0);
  return integers;
}

}  // namespace wavefold
