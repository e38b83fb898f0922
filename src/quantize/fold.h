// Exact rewrites that only a float graph allows, since afterwards each op has its own rounding.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// Moves constant factors and shifts into the weights ahead of them, and spells any other batch
/// norm and each square as products. The nodes of `left_alone` are kept, but for a Clip, a Pad or
/// a sum that the compiler would miscompute once it is quantized.
Graph fold_constants(Graph graph, const std::vector<bool>& left_alone);

}  // namespace wavefold
