// Replaces the nodes of each region with the region's lowered ops.
#pragma once

#include "lower/layout.h"

namespace wavefold {

Graph assemble(const Graph& source, const RegionPlans& plan);

}  // namespace wavefold
