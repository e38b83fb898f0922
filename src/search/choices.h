// The layouts and chunks that are worth a look.
#pragma once

#include "lower/layout.h"

namespace wavefold {

/// The layouts worth trying for a stage. `capacities` are those of the neighbouring stages, at this
/// stage's rate. A layout with the same capacity is reached by a plain Reshape.
std::vector<Layout> layout_choices(const StagedRegion& staged, Index stage,
                                   const std::vector<Index>& capacities, Precision precision);

/// The region as it is, and any other form of its arithmetic that may be faster.
std::vector<Region> spelling_choices(const Region& region, Precision precision);

/// The region as it is, then in chunks of several sizes if it outgrows VTCM.
std::vector<std::shared_ptr<const StagedRegion>> chunk_choices(const Region& region,
                                                               const Target& estimator,
                                                               Precision precision);

}  // namespace wavefold
