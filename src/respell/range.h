// Keeps tensors within fp16's range, by moving a power of two through the linear ops around them.
#pragma once

#include "respell/respell.h"
#include "respell/speller.h"

namespace wavefold {

/// Returns at most one site, whose outputs are the tensors at which values come back into fp16's
/// range. Adds the ranges of the scaled tensors to `ranges`.
std::vector<Spellings> rescalings(Speller& speller, Ranges& ranges);

/// The layers at which a tensor of the graph leaves the range.
std::vector<Hazard> range_hazards(const Graph& graph, const Ranges& ranges);

}  // namespace wavefold
