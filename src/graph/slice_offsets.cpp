#include "graph/slice_offsets.h"

#include <algorithm>
#include <numeric>

#include "graph/ops.h"
#include "graph/weights.h"

namespace wavefold {
namespace {

/// The offset into its input at which a Slice's or a Pad's output starts, along an axis.
Index start_of(const Graph& graph, const Node& node, Index axis, Index rank) {
  if (node.op != "Slice" && node.op != "Pad") return 0;
  const Shape starts = integers_of(graph, input_at(node, 1)).value_or(Shape());
  Index position = axis;
  if (const auto axes = integers_of(graph, input_at(node, 3))) {
    const auto is_it = [&](Index listed) { return listed == axis || listed == axis - rank; };
    position = std::ranges::find_if(*axes, is_it) - axes->begin();
    if (position == std::ssize(*axes)) return 0;
  }
  if (position >= std::ssize(starts)) return 0;
  const Index start = starts[position] % std::ssize(Offsets());
  if (node.op == "Pad") return -start;
  const auto& input = graph.tensors[node.inputs[0]].shape;
  const bool counts_from_end = starts[position] < 0 && input && axis < std::ssize(*input);
  return counts_from_end ? start + (*input)[axis] : start;
}

Offsets rotated(Offsets offsets, Index places) {
  const auto steps = static_cast<std::size_t>(floor_mod(places, std::ssize(offsets)));
  return (offsets << steps) | (offsets >> (offsets.size() - steps));
}

/// Whether the op's output may keep its input's offset within a tile. The other ops write an
/// aligned output.
bool may_work_in_place(const Node& node) {
  const Family family = op_named(node.op).family;
  return family != Family::Convolution && family != Family::Reshape && family != Family::MatMul &&
         family != Family::Where;
}

/// For each axis of a Reshape's output, the matching axis of the input. None unless only axes of
/// size 1 move. The compiler drops such a Reshape, so an unaligned input stays unaligned.
std::optional<Shape> kept_axes(const Graph& graph, const Node& node) {
  const auto& from = graph.tensors[node.inputs[0]].shape;
  const auto& to = graph.tensors[node.outputs[0]].shape;
  if (op_named(node.op).family != Family::Reshape || !from || !to || from->size() != to->size())
    return std::nullopt;
  const auto by_size = [](const Shape& shape) {
    Shape axes(shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::stable_partition(axes, [&](Index axis) { return shape[axis] != 1; });
    return axes;
  };
  const Shape sources = by_size(*from);
  const Shape targets = by_size(*to);
  Shape order(to->size());
  for (std::size_t i = 0; i < order.size(); ++i) {
    if ((*from)[sources[i]] != (*to)[targets[i]]) return std::nullopt;
    order[targets[i]] = sources[i];
  }
  return order;
}

}  // namespace

Offsets SliceOffsets::along(TensorId id, Index axis) const {
  const auto found = unaligned_.find(id);
  return (found == unaligned_.end() ? kAligned : found->second).at(axis);
}

void SliceOffsets::follow(const Graph& graph, const Node& node) {
  if (node.outputs.empty() || node.outputs[0] == kNoTensor || input_at(node, 0) == kNoTensor)
    return;
  const auto& shape = graph.tensors[node.outputs[0]].shape;
  const Index rank = shape ? std::ssize(*shape) : 0;
  const auto is_unaligned = [&](TensorId id) { return unaligned_.contains(id); };
  const bool shifts = node.op == "Slice" || node.op == "Pad";
  const auto kept = kept_axes(graph, node);
  if (rank < 3 || rank > std::ssize(kAligned) || !(kept || may_work_in_place(node)) ||
      (!shifts && std::ranges::none_of(node.inputs, is_unaligned))) {
    return;
  }
  const auto order = kept.value_or(attribute<Shape>(node, "perm", {}));
  ByAxis result = kAligned;
  for (Index axis = 0; axis < rank; ++axis) {
    const Index from = std::ssize(order) == rank ? floor_mod(order[axis], rank) : axis;
    if (const Index start = start_of(graph, node, axis, rank); start != 0) {
      result.at(axis) = rotated(along(node.inputs[0], axis), start);
      continue;
    }
    Offsets any;
    Offsets all = ~any;
    for (const TensorId id : shifts || kept ? std::vector{node.inputs[0]} : node.inputs) {
      any |= along(id, from);
      all &= along(id, from);
    }
    // A Concat copies its inputs to an aligned output, except along an axis that it does not join
    // and on which all the inputs share an offset.
    if (node.op == "Concat")
      any = axis == floor_mod(attribute<Index>(node, "axis", 0), rank) ? Offsets() : all;
    result.at(axis) |= any;
  }
  if (result != kAligned) unaligned_[node.outputs[0]] = result;
}

}  // namespace wavefold
