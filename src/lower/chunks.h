// Overlapping pieces of time go through some stages one after another, and are cropped and joined.
#pragma once

#include "lower/layout.h"

namespace wavefold {

/// Whether chunks may cross every step of the stage.
bool can_chunk(const StagedRegion& staged, Index stage);

/// Chunks the stages from `first_stage` to `last_stage`. None where that would not be exact, or the
/// overlap would be longer than what a chunk keeps.
std::optional<Region> chunked(const StagedRegion& staged, Index first_stage, Index last_stage,
                              Index count);

}  // namespace wavefold
