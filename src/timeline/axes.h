// Which axes of a tensor hold the channels and the time.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// Axis 0 is the batch. Every axis that is not named here has size 1.
struct Axes {
  Index channel = 1;
  Index time = 2;
  Index bins = -1;  ///< Only beside a 2-D convolution: the axis of frequency.

  [[nodiscard]] bool channels_last() const { return channel > time; }
};

/// Whether a tensor of this shape is a signal along these axes.
bool fits(const Shape& shape, Axes axes);

/// A single sample is no signal, since it has no time axis to find. But a short step of a stateful
/// model joins such samples to a signal, and cuts them from it.
bool fits_or_is_one_sample(const Shape& shape, Axes axes);

/// Whether two readings of one shape see the same signal.
bool same_signal(const Shape& shape, Axes a, Axes b);

/// Where the axes go when `from` is reshaped to `to`. None unless only axes of size 1 come or go.
std::optional<Axes> reshaped_axes(const Shape& from, Axes axes, const Shape& to);

/// A Transpose's permutation. None if it is malformed or moves the batch.
std::optional<Shape> permutation_of(const Node& node, Index rank);

/// For a convolution or pooling that slides along one axis only, written as 1-D, 1xW or Hx1.
std::optional<Axes> sliding_axes(const Graph& graph, const Node& node);

}  // namespace wavefold
