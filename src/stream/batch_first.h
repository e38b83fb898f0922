// ONNX's recurrent layers have time on axis 0, where a region expects the batch.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// Describes each such layer with a batch of 1, and the tensors around it, as [1, time, channels].
/// That moves no element. The graph is then for reading only, since its Reshapes keep their
/// targets.
void put_batch_first(Graph& graph);

}  // namespace wavefold
