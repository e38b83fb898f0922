// Runs the float graph on the samples, to find the activations' grids and to round the weights.
#pragma once

#include "graph/weights.h"
#include "quantize/masks.h"

namespace wavefold {

struct Calibration {
  Grids grids;
  /// Each node's weights, rounded to 8 bits, by the node's index.
  std::map<Index, Weights> rounded;
  std::vector<bool> has_few_samples;  ///< By node.
};

Calibration calibrate(const Roles& roles, const MaskedScores& masked, const SampleRunner& samples,
                      std::int32_t architecture, const Options& options);

}  // namespace wavefold
