// Exact rewrites of single ops that the compiler prices far above their work, in or out of regions.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// The input that the node merely passes on, such as that of a Pad of size zero. kNoTensor for a
/// node that does something, or that costs nothing anyway.
TensorId passed_on(const Graph& graph, const Node& node);

/// Whether it is a 1-D AveragePool that pads, or whose last window hangs over the signal's end.
bool is_padded_average(const Graph& graph, const Node& node);

/// Removes the first kind, and writes the second as a convolution. A QLinearConv, which would run
/// on the CPU, becomes a Conv between Q and DQ. Gives what it did to each layer. `graph` is
/// prepared, and stays so. The nodes of `left_alone` are kept.
std::vector<Respelling> tidy(Graph& graph, const std::vector<bool>& left_alone);

}  // namespace wavefold
