// The ranges of activations, and the grids that cover them.
#pragma once

#include "quantize/roles.h"

namespace wavefold {

/// The finite values that a tensor was seen to hold, and zero.
struct ValueRange {
  float low = 0;
  float high = 0;
  bool is_whole = true;  ///< Only whole numbers, as in a mask.

  void add(std::span<const float> values);
  void add(const ValueRange& other);
};

/// The finest unsigned grid of `bits` that covers the range and suits the chip. Whole numbers lie
/// exactly on it.
Quantization grid_over(ValueRange range, Index bits, Index opset, std::int32_t architecture);

/// The signed grid of 16 bits, with a zero point of 0, that covers an unsigned one.
Quantization as_signed(Quantization grid);

/// The domain of Q and DQ ops that take 16 bits and a scale for each channel.
std::string rounding_domain(Index opset);

class Grids {
 public:
  /// `seen` has a range for each tensor, which is empty unless `must_be_seen`.
  Grids(const Roles& roles, const std::vector<ValueRange>& seen, std::int32_t architecture);

  /// With headroom. Tensors that an op only moves into one another have the same.
  [[nodiscard]] Quantization of(TensorId id, Index bits) const;

  /// The grid that the chip demands of this op's output, if any.
  [[nodiscard]] std::optional<Quantization> demanded_by(const Node& node, Index bits) const;

 private:
  /// Tensors that share a grid.
  struct Sharers {
    ValueRange seen;
    /// An op that writes one of them, and whose output has bounds that hold them all.
    std::optional<ValueRange> bounds;
    ValueRange read;  ///< No reader tells values outside it apart.
  };

  Index opset_;
  std::int32_t architecture_;
  std::vector<Index> family_of_;
  std::vector<Sharers> families_;
};

/// Whether the grids need this tensor's range from the samples.
bool must_be_seen(const Roles& roles, TensorId id);

}  // namespace wavefold
