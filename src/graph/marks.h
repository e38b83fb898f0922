// Sets of tensors or nodes, and what they reach in a graph.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// A flag for each tensor, or for each node.
using Marks = std::vector<bool>;

bool any_marked(const std::vector<TensorId>& ids, const Marks& marks);
void mark(const std::vector<TensorId>& ids, Marks& marks);
void mark_too(const Marks& more, Marks& marks);
Marks tensors_of(const Graph& graph, const std::vector<TensorId>& ids);

/// The nodes downstream of the marked tensors, or upstream if not `forwards`. The search marks a
/// node for which `stops` is true, but does not continue past it.
Marks reached(const Graph& graph, Marks tensors, bool forwards,
              const std::function<bool(const Node&)>& stops = nullptr);

double macs_in(const Graph& graph, const Marks& nodes);

/// The tensors that are the same in every run, since they depend on no input and no random draw.
Marks static_tensors(const Graph& graph);

}  // namespace wavefold
