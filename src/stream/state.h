// The state of a model that runs step by step: which input continues which output.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// Pairs each output that is cut from the end of a signal with the nearest input of its shape,
/// and each that is a whole chunk with the input that is joined ahead of it.
std::vector<StatePair> find_state(const Graph& graph);

/// Turns the states that only hold a signal's last samples channel-last, and joins them into few
/// tensors, unless each `will_be_quantized` with a scale of its own. Gives the pairs of the changed
/// graph. All zeros is still the first state.
std::vector<StatePair> repack_state(Graph& graph, const std::vector<StatePair>& pairs,
                                    bool will_be_quantized = false);

}  // namespace wavefold
