// Which axes of a tensor hold the channels and the time.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// Axis 0 is the batch. Every axis that is not named here has size 1.
struct Axes {
  Index channel = 1;
  Index time = 2;
  Index bins = -1;  ///< The axis of frequency. It is set only in a region of 2-D convolutions.

  [[nodiscard]] bool channels_last() const { return channel > time; }
};

/// Whether a tensor of this shape is a signal along these axes.
bool fits(const Shape& shape, Axes axes);

/// Like `fits`, but also accepts a length of 1. A single sample is not a signal, since its time
/// axis cannot be identified, but a stateful model with a short step joins single samples to a
/// signal and slices them from it.
bool fits_or_is_one_sample(const Shape& shape, Axes axes);

/// Whether two choices of axes for one shape describe the same signal.
bool same_signal(const Shape& shape, Axes a, Axes b);

/// The axes after `from` is reshaped to `to`. None unless the reshape only adds or drops axes of
/// size 1.
std::optional<Axes> reshaped_axes(const Shape& from, Axes axes, const Shape& to);

/// A Transpose's permutation. None if it is malformed or moves the batch.
std::optional<Shape> permutation_of(const Node& node, Index rank);

/// The axes of a convolution or pooling that slides along one axis only, written as 1-D, 1xW or
/// Hx1. None for any other.
std::optional<Axes> sliding_axes(const Graph& graph, const Node& node);

}  // namespace wavefold
