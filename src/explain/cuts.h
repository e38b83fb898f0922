// The parts of a graph with unknown shapes that one --shape would make compilable.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// Convs, and the ops between them, that depend on a single signal.
struct Cut {
  std::string input;
  Shape shape;  ///< A window to start from: 64 samples at the part's lowest rate.
  std::vector<std::string> outputs;
  std::string first_layer;
  std::string last_layer;
  Index convs = 0;
  Index macs = 0;  ///< For that window.
  /// Set on the largest cut if at least as many convs follow the cut as lie inside it.
  bool is_side_branch = false;
};

/// Largest first. Needs only the weights' shapes.
std::vector<Cut> convolution_cuts(const Graph& graph);

/// The multiply-accumulates of the rest of the graph, whose shapes are known.
Index known_macs(const Graph& graph);

}  // namespace wavefold
