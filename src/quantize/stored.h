// Weights, biases and other constants as the integers that a QDQ graph stores.
#pragma once

#include "graph/weights.h"
#include "quantize/grids.h"
#include "quantize/mixer.h"

namespace wavefold {

/// A node's weights. With a `mixer` that has seen the samples, their errors offset one another.
Weights in_8_bits(const Roles& roles, const Grids& grids, Index node, Mixer* mixer);

Weights in_16_bits(const Roles& roles, const Grids& grids, Index node);

/// What the 8-bit weights `upper` leave of a node's own, in 8 bits again.
Weights lower_half(const Roles& roles, const Grids& grids, Index node, const Weights& upper);

/// A node's bias, in steps of its input's scale times its weights'.
Weights stored_bias(const Roles& roles, Index node, const Quantization& input,
                    const Weights& weights);

/// Any constant, with each value at the nearest point of a grid that has one scale.
Weights on_grid(const Roles& roles, TensorId constant, const Quantization& grid);

}  // namespace wavefold
