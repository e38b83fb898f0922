// Finds the layer that makes a graph fail.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// Whether the part of a graph that leads to one tensor fails. None if that cannot be told.
using Fails = std::function<std::optional<bool>(std::shared_ptr<const Graph>)>;

/// Finds by bisection a layer whose output fails although no earlier output does. Empty if there is
/// none.
std::string layer_at_fault(const Graph& graph, const Fails& fails);

}  // namespace wavefold
