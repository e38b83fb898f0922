// The precision that a model is planned for.
#pragma once

#include "wavefold/wavefold.h"

namespace wavefold {

/// Of a prepared graph. It is Float16 if the model will run as it is, also for a quantized one.
Precision planned_precision(const Graph& graph, const Options& options);

/// Whether the chip can run a Where in that precision.
bool has_where(const Options& options, Precision planned);

}  // namespace wavefold
