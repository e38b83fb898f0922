// Which parts of a whole model with dynamic lengths go on the NPU, and what is left for the CPU.
#pragma once

#include "package/demand.h"
#include "package/order.h"

namespace wavefold {

struct SplitOptions {
  Bounds bounds;
  /// Why the work ahead of a rounding stays on the CPU. Empty if that work may go on the NPU.
  std::string why_exact_timing;
  /// Why no part is padded. Empty if parts may be.
  std::string why_no_padding;
};

struct Split : Order {
  std::vector<Refusal> refusals;  ///< For regions that had enough work for the NPU.
  double share_on_npu = 0;        ///< Of the multiply-accumulates, at the length that was read.
  std::vector<CpuWork> cpu_work;
  /// For each NPU part: the rounded tensors that its errors may move.
  std::vector<std::vector<TensorId>> rounded_after;
};

/// Throws InputError if nothing is left for the NPU.
Split split(const OpenModel& model, const std::vector<Observation>& samples, const Demand& demand,
            const SplitOptions& how, const Options& options);

}  // namespace wavefold
