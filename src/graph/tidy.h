// Cuts a part out of a graph with dynamic lengths, without the redundant ops that exporters leave.
#pragma once

#include "graph/marks.h"

namespace wavefold {

/// The part of the graph that computes `outputs` from `given`. Small tensors in `steady` become
/// constants, and duplicate ops are merged; neither step changes a value. Only the tensors in
/// `steady` keep their shapes.
Graph tidy_cut(const Graph& graph, const Marks& steady, const std::vector<TensorId>& given,
               const std::vector<TensorId>& outputs);

}  // namespace wavefold
