// Finds the time axis and the regions along it.
#pragma once

#include "timeline/region.h"

namespace wavefold {

struct Timeline {
  std::vector<Region> regions;
  std::vector<Refusal> refusals;
};

/// No layout suits a recurrent layer, so it joins a region only in a stream, which carries the
/// layer's state.
enum class Recurrence : std::uint8_t { EndsRegions, InRegions };

/// `graph` is validated and has its quantization annotated. The regions are simplified for
/// `precision`. Every convolution is in a region or has a refusal. `left_alone` is empty, or has a
/// value for each node.
Timeline find_regions(const Graph& graph, Precision precision, std::vector<bool> left_alone = {},
                      Recurrence recurrence = Recurrence::EndsRegions);

}  // namespace wavefold
