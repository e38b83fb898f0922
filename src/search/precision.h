// The precision that a model is planned for.
#pragma once

#include "wavefold/wavefold.h"

namespace wavefold {

/// The precision to plan for, given a graph after `prepare`. Returns Float16 whenever the model
/// will run without further quantization, even if it is quantized already.
Precision planned_precision(const Graph& graph, const Options& options);

/// Whether the chip can run a Where in that precision.
bool has_where(const Options& options, Precision planned);

}  // namespace wavefold
