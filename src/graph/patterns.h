// Picks layers by the patterns of Options::leave_alone.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// For each node, whether a pattern matches its layer. Throws InputError for a pattern that matches
/// no layer.
std::vector<bool> nodes_matching(const Graph& graph, const std::vector<std::string>& patterns);

}  // namespace wavefold
