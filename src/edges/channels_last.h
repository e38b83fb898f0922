// Changes a model's inputs and outputs to the layout that the chip computes in.
#pragma once

#include <set>

#include "timeline/region.h"

namespace wavefold {

/// Replaces each channel-first model input or output of a region with a channel-last tensor of the
/// same name, and puts a Transpose between the new tensor and the old. The regions of the new graph
/// absorb those Transposes.
std::vector<MovedAxes> move_channels_last(Graph& graph, const std::vector<Region>& regions,
                                          const std::set<std::string>& kept);

}  // namespace wavefold
