// Writes a calibrated graph with QuantizeLinear and DequantizeLinear ops.
#pragma once

#include "quantize/calibrate.h"

namespace wavefold {

/// The bit widths of one layer: 8, 16, or 0 for float.
struct Bits {
  std::int32_t weights = 0;
  std::int32_t activations = 0;
};

/// The chip rounds its sums down, so its biases are a little higher than the CPU's.
enum class BiasesFor : std::uint8_t { Cpu, Chip };

/// Returns the QDQ graph. If the `architecture` has no 16-bit weights, a layer that needs them is
/// written as the sum of two layers with 8-bit weights.
Graph write_qdq(const Roles& roles, const Calibration& calibration, const std::vector<Bits>& layers,
                std::int32_t architecture, BiasesFor biases);

/// Whether the chip runs this node with 16-bit weights. If not, the node is written twice, each
/// time with one 8-bit half of its weights.
bool takes_16_bit_weights(const Graph& graph, const Node& node, std::int32_t architecture);

}  // namespace wavefold
