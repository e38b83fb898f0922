// A graph as text, for debugging.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// A line for each node that is not a constant.
std::string to_string(const Graph& graph);

}  // namespace wavefold
