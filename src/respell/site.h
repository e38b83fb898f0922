// Sites, which are places in a graph that have an equivalent spelling, and how a graph is built
// from a choice of sites.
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

/// A few nodes, and one other way to compute their outputs.
struct Site {
  std::string layer;
  std::string what;  ///< The rewrite, described in words.
  Merit merit = Merit::Unknown;
  /// Whether the replacement can join a region, which may make it worthwhile even if it is slower
  /// on its own.
  bool joins_regions = false;
  /// Whether the replacement beats the original when each is compiled alone.
  bool is_better = true;
  std::vector<Node> originals;
  std::vector<TensorId> outputs;  ///< Both the originals and the replacement write these.
  std::vector<Node> replacement;  ///< Empty if the node is removed.
  /// For a removed node: the tensor that its readers read instead.
  TensorId passes_on = kNoTensor;
};

struct Respelled {
  Graph graph;  ///< With every site respelled.
  /// A site may cover nodes of an earlier site's replacement.
  std::vector<Site> sites;
  Ranges ranges;  ///< Includes the ranges of the rescaled tensors.
};

/// `given` with the `chosen` sites respelled. `rewritten` has the tensors of all sites. Its nodes
/// take precedence over any others that write the same tensors.
Graph with_sites(const Graph& given, const std::vector<Site>& sites,
                 const std::vector<bool>& chosen, Graph rewritten);

/// Puts back the originals of each site that is not `chosen`. `built` was assembled from
/// `source.graph`. A site that a rewritten region has taken in stays as it is.
Graph with_only(const Graph& given, const Respelled& source, std::vector<bool> chosen, Graph built);

}  // namespace wavefold
