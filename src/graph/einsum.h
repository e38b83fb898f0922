// Reads the equation of an Einsum.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// One string for each input and a last one for the output, with a letter for each axis. Empty
/// unless the node is an Einsum with an explicit output, no ellipsis and no diagonal.
std::vector<std::string> einsum_letters(const Node& node);

}  // namespace wavefold
