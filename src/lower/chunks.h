// Cuts time into overlapping chunks, which pass through some stages one at a time, and are then
// cropped and joined.
#pragma once

#include "lower/layout.h"

namespace wavefold {

/// Whether every step of the stage can run in chunks.
bool can_chunk(const StagedRegion& staged, Index stage);

/// Cuts the stages from `first_stage` to `last_stage` into at most `most` chunks. Null where that
/// would not be exact, or the overlap would be longer than what a chunk keeps.
std::shared_ptr<const StagedRegion> chunked(const StagedRegion& staged, Index first_stage,
                                            Index last_stage, Index most);

}  // namespace wavefold
