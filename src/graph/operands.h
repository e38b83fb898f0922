// Reads the constant operands of ops that cut, pad and reduce, in whichever opset's spelling.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// Before this opset, a Softmax acts on all the axes from its `axis` to the last.
inline constexpr Index kOpsetWithSoftmaxOnOneAxis = 13;

/// A norm's epsilon, or ONNX's default.
inline float epsilon_of(const Node& norm) { return attribute(norm, "epsilon", 1e-5F); }

/// Counts a negative axis from the end.
constexpr Index positive_axis(Index axis, Index rank) { return axis < 0 ? axis + rank : axis; }

/// The tensor's shape. Empty if the tensor is absent, or its shape is not fixed.
inline const Shape& shape_or_empty(const Graph& graph, TensorId id) {
  static const Shape unknown;
  const bool is_known = id != kNoTensor && graph.tensors[id].shape;
  return is_known ? *graph.tensors[id].shape : unknown;
}

/// `shape` with one size changed.
inline Shape with_size(Shape shape, Index axis, Index size) {
  shape[axis] = size;
  return shape;
}

/// The integers of an input that older opsets give as the attribute `name`. None if the input is
/// computed at run time.
std::optional<Shape> integers_operand(const Graph& graph, const Node& node, std::size_t position,
                                      std::string_view name, const Shape& fallback);

/// The axes of a Reduce op or a global pool, counted from the start. None if they or the input's
/// shape are unknown, or if nothing is reduced.
std::optional<Shape> reduced_axes(const Graph& graph, const Node& node);

/// The indices that a Slice or Split keeps along one axis.
struct Run {
  Index first = 0;
  Index count = 0;
  Index step = 1;

  [[nodiscard]] std::vector<Index> indices() const;
};
/// The indices that a Slice keeps on each axis of its input. None if the bounds are computed at run
/// time.
std::optional<std::vector<Run>> sliced_runs(const Graph& graph, const Node& node);

/// The amounts of padding before and after one axis. A negative amount crops.
using Padding = std::pair<Index, Index>;
/// A Pad's amounts for each axis of its input. None if they are computed at run time.
std::optional<std::vector<Padding>> padding_of(const Graph& graph, const Node& node);

/// Whether the node is a Pad that is known to add zeros.
bool pads_with_zeros(const Graph& graph, const Node& node);

/// The inputs whose values flow into the output, as opposed to those that give a shape or indices.
std::vector<TensorId> value_inputs(const Node& node);

/// The integers from 0 to `count` - 1.
Shape first_integers(Index count);

}  // namespace wavefold
