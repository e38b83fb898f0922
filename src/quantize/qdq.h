// Writes a calibrated graph with QuantizeLinear and DequantizeLinear ops.
#pragma once

#include "quantize/calibrate.h"

namespace wavefold {

/// Of one layer: 8, 16, or 0 for float.
struct Bits {
  std::int32_t weights = 0;
  std::int32_t activations = 0;
};

/// The chip rounds its sums down, so its biases are a little higher than the CPU's.
enum class BiasesFor : std::uint8_t { Cpu, Chip };

/// On an `architecture` with no 16-bit weights, such a layer is the sum of two with 8-bit ones.
Graph write_qdq(const Roles& roles, const Calibration& calibration, const std::vector<Bits>& layers,
                std::int32_t architecture, BiasesFor biases);

/// Otherwise the node is written twice, each time with one 8-bit half of its weights.
bool takes_16_bit_weights(const Node& node, std::int32_t architecture);

}  // namespace wavefold
