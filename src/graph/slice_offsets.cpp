#include "graph/slice_offsets.h"

#include <algorithm>

namespace wavefold {

Offsets SliceOffsets::along(TensorId id, Index axis) const {
  const auto found = unaligned_.find(id);
  return (found == unaligned_.end() ? kAligned : found->second).at(axis);
}

SliceOffsets::ByAxis& SliceOffsets::of(TensorId id) {
  return unaligned_.try_emplace(id, kAligned).first->second;
}

void SliceOffsets::follow(const Graph& graph, const Node& node) {
  const TensorId output = node.outputs[0];
  const Shape& shape = *graph.tensors[output].shape;
  const auto is_unaligned = [&](TensorId id) { return unaligned_.contains(id); };
  if (shape.size() != kAligned.size() || node.op == "Conv" || node.op == "Reshape" ||
      std::ranges::none_of(node.inputs, is_unaligned)) {
    return;
  }
  for (Index axis = 0; axis < std::ssize(shape); ++axis) {
    Offsets any;
    Offsets all = ~any;
    const Index from = node.op == "Transpose" ? attribute<Shape>(node, "perm", {})[axis] : axis;
    for (const TensorId id : node.inputs) {
      any |= along(id, from);
      all &= along(id, from);
    }
    // A Concat copies its parts, unless they lie side by side at one offset.
    if (node.op == "Concat") any = axis == attribute<Index>(node, "axis", 0) ? Offsets() : all;
    of(output).at(axis) |= any;
  }
}

void SliceOffsets::shift(TensorId from, TensorId to, Index axis, Index places) {
  const Offsets before = along(from, axis);
  const auto steps = static_cast<std::size_t>(floor_mod(places, std::ssize(before)));
  of(to).at(axis) = (before << steps) | (before >> (before.size() - steps));
}

}  // namespace wavefold
