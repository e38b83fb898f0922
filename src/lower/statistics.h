// Norms and reductions over time, in a layout.
#pragma once

#include "lower/folding.h"

namespace wavefold {

/// Whether the step's result can be corrected for a tail. If not, the step needs a layout with no
/// tail.
bool allows_tail(const Graph& graph, const Step& step, const Signal& input, const Layout& layout);

TensorId normalize_time(Builder& builder, const NormalizeTime& norm, Folded x, const Signal& output,
                        Index alignment, Precision precision);

/// Returns [N, C, 1, 1].
TensorId reduce_time(Builder& builder, const ReduceTime& reduce, const Folded& x,
                     const Signal& output, Index alignment);

}  // namespace wavefold
