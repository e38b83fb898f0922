// What wavefold knows of each op. Adding an op is one row in ops.cpp, and a handler for its family.
#pragma once

#include <string_view>

#include "wavefold/wavefold.h"

namespace wavefold {

/// Ops of one family are read into a region by one handler.
enum class Family : std::uint8_t {
  Unknown,
  Convolution,
  Pool,
  MatMul,
  Resize,
  Elementwise,
  Where,
  Reshape,
  Transpose,
  Slice,
  Split,
  Concat,
  Pad,
  BatchNorm,
  InstanceNorm,
  GroupNorm,
  AcrossChannels,
  Reduce,
  Recurrent,
  Rounding,    ///< QuantizeLinear and DequantizeLinear.
  Conversion,  ///< Casts and comparisons: they follow a signal, but no region takes them in.
};

/// How the cost model prices an op that does arithmetic on the vector unit.
enum class Price : std::uint8_t { Slow, Cheap, Table, Gelu, Wave, Norm };

enum Trait : std::uint8_t {
  /// ONNX defines the op as channel-first, so ONNX Runtime transposes its input for the chip.
  kChannelFirst = 1,
  /// ONNX Runtime does not move its layout Transposes past the op, so the op runs between two
  /// Transposes unless it is written channel-last.
  kStopsTransposes = 2,
  /// A finite input can give an infinity or NaN.
  kHasPoles = 4,
  /// The op maps zero to zero, and commutes with a positive factor.
  kRectifies = 8,
  /// The compiler computes the op from a coarse lookup table when it fuses the op into the
  /// preceding one.
  kLosesByFusion = 16,
};

struct Op {
  std::string_view name;
  Family family = Family::Unknown;
  Price price = Price::Slow;
  std::uint8_t traits = 0;

  [[nodiscard]] bool has(Trait trait) const { return (traits & trait) != 0; }
  [[nodiscard]] bool treats_elements_alike() const {
    return family == Family::Elementwise || family == Family::Where;
  }
  /// Whether the op slices, splits, concatenates or pads.
  [[nodiscard]] bool moves() const { return family >= Family::Slice && family <= Family::Pad; }
};

/// Looks an op up by name alone, for the cost model. An op that is not in the table is of
/// Family::Unknown.
const Op& op_named(std::string_view name);

/// The node's row of the table. It is of Family::Unknown unless the node's domain gives the op's
/// name its standard meaning.
const Op& op_of(const Node& node);

/// True for a random op, and for any op whose subgraph or meaning wavefold cannot see.
bool may_draw_at_random(const Node& node);

}  // namespace wavefold
