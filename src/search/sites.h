// Ranks each site's spellings against the original, each compiled by itself.
#pragma once

#include "respell/respell.h"
#include "search/compiles.h"

namespace wavefold {

/// By the compiler or, with none or with no time left, by each site's merit.
void rank_spellings(const Graph& graph, std::vector<Spellings>& places, Compiles& compiles,
                    Deadline& deadline, const Options& options);

}  // namespace wavefold
