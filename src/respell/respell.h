// Exact rewrites of single ops, in or out of regions. A plan chooses each one by itself.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// One node that can be written otherwise, or removed.
struct Site {
  Node original;
  std::string what;                ///< What becomes of it, in words.
  TensorId passes_on = kNoTensor;  ///< Set if it is removed: what its readers read instead.
  std::vector<Node> replacement;   ///< Else the nodes that stand for it.
};

struct Respelled {
  Graph graph;  ///< With every site respelled.
  std::vector<Site> sites;
};

/// `graph` is prepared, and so is the result. The nodes of `left_alone` are kept.
Respelled respell(const Graph& graph, const std::vector<bool>& left_alone);

/// Puts back the original node of each site that is not `chosen`. `built` was made from
/// `source.graph`, and `given` is what `respell` got. A site in a rewritten region stays as it is.
void revert_sites(const Graph& given, const Respelled& source, const std::vector<bool>& chosen,
                  Graph& built);

}  // namespace wavefold
