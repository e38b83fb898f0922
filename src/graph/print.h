// A graph as text, for debugging, and its names as messages show them.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// A line for each node that is not a constant.
std::string to_string(const Graph& graph);

/// Shortens a long name at its start, since layers' names differ at their ends.
std::string short_name(const std::string& name);

}  // namespace wavefold
