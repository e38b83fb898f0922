// A long network is searched on one of its chunks, since the others only repeat it.
#pragma once

#include "lower/layout.h"

namespace wavefold {

/// For each step: whether it reads and writes the signals of one chunk.
std::vector<bool> steps_in_chunks(const Region& region);

/// The first chunk of a float region as a graph of its own, between channel-last edges.
Graph one_chunk_of(const Graph& source, const RegionPlan& plan);

}  // namespace wavefold
