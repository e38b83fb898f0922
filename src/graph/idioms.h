// Recognises single ops that the compiler estimates as far slower than their work warrants.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// Whether the node is an AveragePool that pads, or whose last window runs past the input's end.
bool is_padded_average(const Graph& graph, const Node& node);

/// The input that the node merely passes on, such as that of a Pad of size zero. kNoTensor for a
/// node that does something, or that costs nothing anyway.
TensorId passed_on(const Graph& graph, const Node& node);

}  // namespace wavefold
