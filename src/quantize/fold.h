// Rewrites that are exact only on a float graph, since each quantized op rounds its own output.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// Folds constant factors and shifts into the preceding layer's weights and bias. Rewrites any
/// remaining batch norm as a Mul and an Add, and each square as a Mul. Nodes marked in `left_alone`
/// are kept, except those that need a safe form (safe_forms.h).
Graph fold_constants(Graph graph, const std::vector<bool>& left_alone);

}  // namespace wavefold
