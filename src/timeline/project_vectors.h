// Shortens the way from a style vector to the gains and biases that AdaIN or FiLM makes of it.
#pragma once

#include "timeline/region.h"

namespace wavefold {

/// Where a run-time vector is a linear layer's output, sliced, shifted or scaled by constants, it
/// gets a `projection` that does all of that at once. Each op saved is small, but a vocoder has
/// hundreds. The constants may stem from the signal's length, so the regions then hold at this
/// length only.
void project_vectors(std::vector<Region>& regions, const Graph& graph,
                     std::vector<bool> left_alone);

}  // namespace wavefold
