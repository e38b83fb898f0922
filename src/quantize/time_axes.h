// Finds the inputs' time axes, along which a sample longer than the model's input may be cut.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// The time axis, by input name, of each input of a prepared graph that a region reads as a signal.
std::map<std::string, Index> time_axes(const Graph& graph);

}  // namespace wavefold
