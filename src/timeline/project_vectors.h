// Merges the ops that turn a style vector into the gains and biases of AdaIN or FiLM.
#pragma once

#include "timeline/region.h"

namespace wavefold {

/// If a run-time vector is a linear layer's output, sliced, shifted or scaled by constants, the
/// vector gets a `projection` that does all of that in one op. Each op saved is small, but a
/// vocoder has hundreds. The constants may depend on the signal's length, so the regions are then
/// valid at this length only.
void project_vectors(std::vector<Region>& regions, const Graph& graph,
                     std::vector<bool> left_alone);

}  // namespace wavefold
