// Picks layers by the patterns of Options::leave_alone.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// For each node, whether a pattern covers its layer. Throws InputError for a pattern that covers
/// none.
std::vector<bool> nodes_matching(const Graph& graph, const std::vector<std::string>& patterns);

}  // namespace wavefold
