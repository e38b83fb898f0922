// Regions of 2-D convolutions on time by frequency. No layout suits them, so only `package` and
// `stream` read them, and their pieces are then optimized like any model.
#pragma once

#include "timeline/find_regions.h"

namespace wavefold {

/// The tensor's one open axis, if it has just one.
using TimeAxisOf = std::function<std::optional<Index>(TensorId)>;

/// The regions that hold a 2-D convolution, followed by the regions that `find_regions` finds in
/// the rest of the graph.
Timeline find_regions_with_planes(const Graph& graph, const TimeAxisOf& time_axis_of,
                                  Precision precision, std::vector<bool> left_alone = {},
                                  Recurrence recurrence = Recurrence::EndsRegions);

}  // namespace wavefold
