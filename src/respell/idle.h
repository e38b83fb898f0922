// Nodes that do nothing.
#pragma once

#include "respell/site.h"

namespace wavefold {

/// For each such node, a site that removes it. Nodes in `left_alone` are skipped.
std::vector<Site> idle_nodes(const Graph& graph, const std::vector<bool>& left_alone);

}  // namespace wavefold
