// Changes a model's inputs and outputs to the layout that the chip computes in.
#pragma once

#include <set>

#include "timeline/region.h"

namespace wavefold {

/// Makes each channel-first input and output of a region channel-last, under its own name, and
/// transposes between it and the old tensor. The regions of the new graph absorb those transposes.
std::vector<MovedAxes> move_channels_last(Graph& graph, const std::vector<Region>& regions,
                                          const std::set<std::string>& kept);

}  // namespace wavefold
