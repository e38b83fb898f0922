// Along which axis a sample that is longer than the model's input may be cut.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// By name, for those inputs of a prepared graph that a region reads as signals.
std::map<std::string, Index> time_axes(const Graph& graph);

}  // namespace wavefold
