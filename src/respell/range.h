// Keeps tensors within fp16's range, by moving a power of two through the linear ops around them.
#pragma once

#include "respell/respell.h"
#include "respell/speller.h"

namespace wavefold {

/// One site, whose outputs are where tensors come back into the range, or none. `ranges` gains
/// those of the scaled tensors.
std::vector<Spellings> rescalings(Speller& speller, Ranges& ranges);

/// The layers at which a tensor of the graph leaves the range.
std::vector<Hazard> range_hazards(const Graph& graph, const Ranges& ranges);

}  // namespace wavefold
