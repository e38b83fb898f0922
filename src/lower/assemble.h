// Puts lowered regions in the place of the nodes that they stand for.
#pragma once

#include "lower/layout.h"

namespace wavefold {

Graph assemble(const Graph& source, const RegionPlans& plan);

}  // namespace wavefold
