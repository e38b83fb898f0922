// Where a float network cannot run in the NPU's fp16.
#pragma once

#include "htp/chips.h"
#include "stream/network.h"

namespace wavefold {

struct Overflow {
  TensorId tensor = kNoTensor;
  Refusal refusal;
};

/// The tensor's largest magnitude on the samples.
float peak_of(const Tensor& tensor, const std::vector<Observation>& samples);

/// Finds overflows among the tensors that the region's float steps read and write. The square
/// inside a spelled-out norm is not among them, since the norm becomes one step.
std::vector<Overflow> find_overflows(const Graph& graph, const Region& region,
                                     const std::vector<Observation>& samples);

/// Throws InputError if the network has a float convolution and the chip no fp16.
void require_runnable_on(const Chip& chip, const Network& network);

}  // namespace wavefold
