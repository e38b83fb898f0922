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

/// Whether the node is a 1x1 convolution whose outputs are each one of its input channels.
bool picks_channels(const Roles& roles, Index node);

/// Weights with which such a node is exact, on its input joined once for each of kWeightsThatCopy.
Weights exactly_picking(const Roles& roles, Index node);

/// The grid of a bias, whose steps are the input's scale times the weights'.
Quantization grid_of_bias(const Quantization& input, const Weights& weights);

Weights stored_bias(const std::vector<double>& steps, Shape shape, Quantization grid);

/// Any constant, with each value at the nearest point of a grid that has one scale.
Weights on_grid(const Roles& roles, TensorId constant, const Quantization& grid);

}  // namespace wavefold
