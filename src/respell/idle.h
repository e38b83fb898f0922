// Nodes that do nothing.
#pragma once

#include "respell/site.h"

namespace wavefold {

/// A site that removes each of them, but for those that are `left_alone`.
std::vector<Site> idle_nodes(const Graph& graph, const std::vector<bool>& left_alone);

}  // namespace wavefold
