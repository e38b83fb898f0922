// Runs the float graph on the samples, to find its grids and to round its weights.
#pragma once

#include "graph/weights.h"
#include "quantize/grids.h"
#include "wavefold/quantize.h"

namespace wavefold {

struct Calibration {
  Grids grids;
  /// By node: its weights in 8 bits.
  std::map<Index, Weights> rounded;
  std::vector<bool> has_few_samples;  ///< By node.
};

Calibration calibrate(const Roles& roles, const SampleRunner& samples, const Options& options);

}  // namespace wavefold
