// Where a float network cannot run in the NPU's fp16.
#pragma once

#include "htp/chips.h"
#include "stream/network.h"

namespace wavefold {

struct Overflow {
  TensorId tensor = kNoTensor;
  Refusal refusal;
};

/// The largest magnitude that the samples showed in it.
float peak_of(const Tensor& tensor, const std::vector<Observation>& samples);

/// Among the tensors that the region's float steps read and write. A square that a norm takes in is
/// none of those.
std::vector<Overflow> find_overflows(const Graph& graph, const Region& region,
                                     const std::vector<Observation>& samples);

/// Throws InputError if the network has a float convolution and the chip no fp16.
void require_runnable_on(const Chip& chip, const Network& network);

}  // namespace wavefold
