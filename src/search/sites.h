// Ranks each site's spellings against the original, each compiled by itself.
#pragma once

#include "respell/respell.h"
#include "search/compiles.h"

namespace wavefold {

/// Keeps the best spelling of each place, by the compiler's estimates. With no compiler or no time
/// left, each site's `merit` decides.
void rank_spellings(const Graph& graph, std::vector<Spellings>& places, Compiles& compiles,
                    Deadline& deadline, const Options& options);

}  // namespace wavefold
