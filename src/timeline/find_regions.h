// Finds the time axis and the regions along it.
#pragma once

#include "timeline/region.h"

namespace wavefold {

struct Timeline {
  std::vector<Region> regions;
  std::vector<Refusal> refusals;
};

/// `graph` is validated and has its quantization annotated. The regions are simplified for
/// `precision`.
Timeline find_regions(const Graph& graph, Precision precision);

}  // namespace wavefold
