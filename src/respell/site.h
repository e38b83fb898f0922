// A place in a graph that can be written otherwise, and how such places make up a graph.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// Decides whether a site is respelled when there is no compiler to ask.
enum class Merit : std::uint8_t {
  Unknown,   ///< Never.
  Modelled,  ///< If the cost model prices it lower.
  Sure,      ///< Always, since the provider refuses the original, or it is known to be slow.
  Needed,    ///< Always, even if it is estimated slower, since the original is miscomputed.
};

/// A few nodes, and one other way to compute what they give.
struct Site {
  std::string layer;
  std::string what;  ///< What becomes of it, in words.
  Merit merit = Merit::Unknown;
  /// A region can take the replacement in, so it may be worth having although it loses by itself.
  bool joins_regions = false;
  bool is_better = true;  ///< Whether it beats the original when compiled alone.
  std::vector<Node> originals;
  std::vector<TensorId> outputs;   ///< Both the originals and the replacement write these.
  std::vector<Node> replacement;   ///< Empty if the node is removed.
  TensorId passes_on = kNoTensor;  ///< If it is removed: what its readers read instead.
};

struct Respelled {
  Graph graph;  ///< With every site respelled.
  /// A site may cover nodes of the replacement of one before it.
  std::vector<Site> sites;
  Ranges ranges;  ///< Also of the tensors that were rescaled.
};

/// `given` with the `chosen` sites respelled. `rewritten` has the tensors of all sites. Its nodes
/// take precedence over any others that write the same tensors.
Graph with_sites(const Graph& given, const std::vector<Site>& sites,
                 const std::vector<bool>& chosen, Graph rewritten);

/// Puts back the originals of each site that is not `chosen`. `built` was assembled from
/// `source.graph`. A site that a rewritten region has taken in stays as it is.
Graph with_only(const Graph& given, const Respelled& source, std::vector<bool> chosen, Graph built);

}  // namespace wavefold
