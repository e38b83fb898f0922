// ONNX's recurrent layers have time on axis 0, where a region expects the batch.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// Changes the shapes around each recurrent layer with a batch of 1 to [1, time, channels], which
/// moves no element. The graph can then be analysed but not run, since its Reshapes keep their old
/// targets.
void put_batch_first(Graph& graph);

}  // namespace wavefold
