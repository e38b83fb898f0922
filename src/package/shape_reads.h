// Lets the CPU learn the shape of a tensor that lies inside an NPU part.
#pragma once

#include "lengths/open_model.h"

namespace wavefold {

/// The model's graph, in which each of the `marked` Shape nodes computes its result from an input's
/// shape. OpenModel::input_behind must give that input. The tensors keep their ids.
Graph with_shapes_from_inputs(const OpenModel& model, const Marks& marked);

}  // namespace wavefold
