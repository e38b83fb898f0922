// Which parts of a whole model with dynamic lengths go on the NPU, and what is left for the CPU.
#pragma once

#include "stream/network.h"

namespace wavefold {

struct Split {
  std::vector<Network> networks;  ///< In the order in which they run.
  /// One ahead of each network and one after the last. One with no outputs has nothing to do.
  std::vector<CpuPart> cpu_parts;
  std::vector<Refusal> refusals;  ///< Of stretches that had enough work for the NPU.
  double share_on_npu = 0;        ///< Of the multiply-accumulates, at the length that was read.
};

/// Throws InputError if nothing is left for the NPU.
Split split(const OpenModel& model, const std::vector<Observation>& samples, const Bounds& bounds,
            const Options& options);

}  // namespace wavefold
