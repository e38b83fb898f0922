// Cuts a part out of a graph whose lengths stay open, without the clutter that exporters leave.
#pragma once

#include "graph/marks.h"

namespace wavefold {

/// What `outputs` need, back to `given`. Small tensors of `steady` become constants, and a repeated
/// op runs once. Neither changes a value. Only steady tensors keep their shapes.
Graph tidy_cut(const Graph& graph, const Marks& steady, const std::vector<TensorId>& given,
               const std::vector<TensorId>& outputs);

}  // namespace wavefold
