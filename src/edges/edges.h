// The changes to a model's inputs and outputs that the options ask for.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// Repacks the state and moves the channels last, and fills in the result's `state` and
/// `moved_axes`.
Graph adapt_edges(Graph graph, const Options& options, Precision precision, Result& result);

}  // namespace wavefold
