// Weights, biases and other constants as the integers that a QDQ graph stores.
#pragma once

#include "graph/weights.h"
#include "quantize/grids.h"
#include "quantize/mixer.h"

namespace wavefold {

/// A node's weights in 8 bits. With a `mixer` that has observed the samples, the rounding errors
/// compensate for one another.
Weights in_8_bits(const Roles& roles, const Grids& grids, Index node, Mixer* mixer);

Weights in_16_bits(const Roles& roles, const Grids& grids, Index node);

/// The node's float weights minus the 8-bit weights `upper`, quantized to 8 bits in turn.
Weights lower_half(const Roles& roles, const Grids& grids, Index node, const Weights& upper);

/// Whether the node is a 1x1 convolution whose outputs are each one of its input channels.
bool picks_channels(const Roles& roles, Index node);

/// Weights that make a node for which `picks_channels` holds exact. The node's input must be
/// repeated along the channels, once for each element of kWeightsThatCopy.
Weights exactly_picking(const Roles& roles, Index node);

/// The grid of a bias, whose scale is the input's scale times the weights' scale.
Quantization grid_of_bias(const Quantization& input, const Weights& weights);

Weights stored_bias(const std::vector<double>& steps, Shape shape, Quantization grid);

/// Any constant, with each value at the nearest point of a grid that has one scale.
Weights on_grid(const Roles& roles, TensorId constant, const Quantization& grid);

}  // namespace wavefold
