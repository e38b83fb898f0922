// Keeps tensors within fp16's range, by moving a power of two through the linear ops around them.
#pragma once

#include "respell/respell.h"
#include "respell/speller.h"

namespace wavefold {

/// A site for each node at which tensors come back into the range.
std::vector<Spellings> rescalings(Speller& speller, const Ranges& ranges);

/// The layers at which a tensor of the graph leaves the range.
std::vector<Hazard> range_hazards(const Graph& graph, const Ranges& ranges);

}  // namespace wavefold
