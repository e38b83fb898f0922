// QuantizeLinear and DequantizeLinear nodes, seen as a property of tensors.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// The grid of a Q or DQ node. None if it is computed at run time, blocked, or of an unusual type.
std::optional<Quantization> quantization_of(const Graph& graph, const Node& node);

/// Sets Tensor::quantization on the output of each DequantizeLinear, and clears it elsewhere.
void annotate_quantization(Graph& graph);

/// A float graph as it will be after quantization, with placeholder scales: for estimates only.
Graph with_placeholder_quantization(Graph graph, Precision precision);

}  // namespace wavefold
