// The state of a model that runs step by step: which input continues which output.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// Pairs each output that is cut from the end of a signal with the nearest input of the same shape.
/// An output that is a whole chunk is paired with the input that is concatenated ahead of the
/// chunk.
std::vector<StatePair> find_state(const Graph& graph);

/// Makes each state that only holds a signal's last samples channel-last, and packs these states
/// into few tensors. With `will_be_quantized`, float states stay separate, since each will get its
/// own scale. Returns the pairs of the changed graph. The first state is still all zeros.
std::vector<StatePair> repack_state(Graph& graph, const std::vector<StatePair>& pairs,
                                    bool will_be_quantized = false);

}  // namespace wavefold
