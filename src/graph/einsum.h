// Reads the equation of an Einsum.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// A letter for each axis of each input, and last of the output. Empty unless the node is an Einsum
/// with a stated result, no ellipsis and no diagonal.
std::vector<std::string> einsum_letters(const Node& node);

}  // namespace wavefold
