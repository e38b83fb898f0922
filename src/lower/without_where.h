// Replaces Where with products, for a chip that has no Where on floats.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// The nodes that can produce an infinity. A product with a mask would turn an infinity into NaN,
/// so these nodes must stay out of regions.
std::vector<bool> nodes_with_poles(const Graph& graph);

/// Turns each float Where that the lowering wrote on a constant mask into products.
void replace_where(Graph& graph);

}  // namespace wavefold
