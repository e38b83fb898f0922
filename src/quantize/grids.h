// The ranges of activations, and the grids that cover them.
#pragma once

#include "quantize/roles.h"

namespace wavefold {

// Ranges leave room for inputs this many times louder than any sample. With 8 bits, more headroom
// would cost too much precision.
inline constexpr float kHeadroomIn16Bits = 2;
inline constexpr float kHeadroomIn8Bits = 1.25F;

/// The smallest range that holds zero and every finite value observed in a tensor.
struct ValueRange {
  float low = 0;
  float high = 0;
  bool is_whole = true;  ///< Only whole numbers, as in a mask.

  void add(std::span<const float> values);
  void add(const ValueRange& other);
};

/// The finest unsigned grid of `bits` that covers the range and suits the chip. If the range holds
/// only whole numbers, the grid represents them exactly, provided that they fit in `bits`.
Quantization grid_over(ValueRange range, Index bits, Index opset, std::int32_t architecture);

/// The signed 16-bit grid, with a zero point of 0, that covers the unsigned `grid`.
Quantization as_signed(Quantization grid);

/// The domain of Q and DQ ops that take 16 bits and a scale for each channel.
std::string rounding_domain(Index opset);

class Grids {
 public:
  /// `seen` has a range for each tensor. A range is empty unless `must_be_seen` holds for its
  /// tensor.
  Grids(const Roles& roles, const std::vector<ValueRange>& seen, std::int32_t architecture);

  /// The tensor's grid, with headroom. The inputs and outputs of an op that only moves values share
  /// one grid.
  [[nodiscard]] Quantization of(TensorId id, Index bits) const;

  /// Whether fp16 holds the tensor's observed values, with the same headroom.
  [[nodiscard]] bool fits_fp16(TensorId id) const;

  /// The grid that the chip demands of this op's output, if any.
  [[nodiscard]] std::optional<Quantization> demanded_by(const Node& node, Index bits) const;

 private:
  /// Tensors that share a grid.
  struct Sharers {
    ValueRange seen;
    /// The fixed output range of an op, such as Tanh, that writes one of the tensors. Set only if
    /// that range covers the observed values of all the tensors.
    std::optional<ValueRange> bounds;
    ValueRange read;  ///< Every reader's output saturates outside this range.
  };

  Index opset_;
  std::int32_t architecture_;
  std::vector<Index> family_of_;
  std::vector<Sharers> families_;
};

/// Whether the grids need this tensor's range from the samples.
bool must_be_seen(const Roles& roles, TensorId id);

}  // namespace wavefold
