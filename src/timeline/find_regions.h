// Finds the time axis and the regions along it.
#pragma once

#include "timeline/region.h"

namespace wavefold {

struct Timeline {
  std::vector<Region> regions;
  std::vector<Refusal> refusals;
};

/// `graph` is validated and has its quantization annotated. The regions are simplified for
/// `precision`. Every convolution is in a region or has a refusal.
Timeline find_regions(const Graph& graph, Precision precision,
                      const std::vector<std::string>& leave_alone = {});

}  // namespace wavefold
