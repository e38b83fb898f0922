// Validates a caller's graph before the rest of the core sees it.
#pragma once

#include "graph/graph.h"

namespace wavefold {

inline constexpr Index kMaxNodes = 1'000'000;
inline constexpr Index kMaxTensorElements = Index{1} << 33;

/// Throws InputError for a graph beyond the limits, or one that is not well formed: an id out of
/// range, a tensor written twice or read before it is written, data that does not fit its shape.
void validate(const Graph& graph);

/// Validates a caller's graph, numbers its nodes and annotates its quantization.
void prepare(Graph& graph);

/// The part of validate() that computes no constant.
void validate_ids(const Graph& graph);

}  // namespace wavefold
