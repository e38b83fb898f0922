// Recognises single ops that the compiler prices far above their work.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// An AveragePool along one axis, with its padding spelled out.
struct Average {
  Index axis;  ///< Among the spatial ones.
  Index kernel;
  Index stride;
  Index before;
  Index after;     ///< As stated. With ceil_mode the last window may reach further.
  Index overhang;  ///< How far the last window reaches past the signal.
};

/// None unless it is a 1-D AveragePool that pads, or whose last window hangs over the signal's end.
std::optional<Average> as_padded_average(const Graph& graph, const Node& node);

/// The input that the node merely passes on, such as that of a Pad of size zero. kNoTensor for a
/// node that does something, or that costs nothing anyway.
TensorId passed_on(const Graph& graph, const Node& node);

}  // namespace wavefold
