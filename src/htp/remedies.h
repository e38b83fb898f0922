// The conditions and spellings behind the table of faults, for the lowering to use too.
#pragma once

#include "graph/builder.h"
#include "htp/chips.h"

namespace wavefold {

constexpr bool padding_outruns_kernel(Index padding, Index reach) { return padding > reach; }

/// For a row that the compiler folds into 8 by itself.
bool halo_outruns_folded_row(Index length, Index halo);

/// `halo` is in columns, and is attached in whole tiles of `tile` columns.
constexpr bool row_is_within_halo(Index width, Index halo, Index tile) {
  return halo > 1 && round_up(halo, tile) >= width;
}

constexpr bool is_slow_to_transpose_folded(Index elements) { return elements > Index{1} << 20; }

/// Whether this many chunks should be joined channel-last and transposed once. On SA8255, a join of
/// 12 to 36 chunks of 128 channels along the innermost axis is estimated 2% to 12% slower in all.
constexpr bool is_slow_to_join_channels_first(Index chunks, Index channels) {
  return chunks >= 12 && channels >= kTileDepth;
}

/// Whether a tensor may start inside a tile.
inline bool is_unaligned(Offsets offsets) { return offsets.reset(0).any(); }

/// The node that computed the values of `x`, looking through changes of their order.
const Node* origin_of(const std::function<const Node*(TensorId)>& producer, TensorId x);

bool is_unfolded_padded_conv(const Graph& graph, const Node& node);

/// The same values, behind ops that neither ONNX Runtime nor the compiler looks through.
TensorId copied(Builder& builder, TensorId x, Index axis);

/// The same values, starting on a tile's border.
TensorId realigned(Builder& builder, TensorId x, Index axis);

/// A constant Pad whose padding a Where then writes again, since the Pad alone can leave stale
/// samples there.
TensorId padded_twice(Builder& builder, TensorId x, Index axis, Index before, Index after,
                      TensorId value);

/// Call it ahead of a Reshape into other rows, which the compiler would otherwise move ahead of a
/// padded convolution.
TensorId safe_to_fold(Builder& builder, TensorId x);

/// Whether the node adds more values into each of its outputs than the chip can, if they have 16
/// bits.
bool is_long_sum(const Graph& graph, const Node& node);

/// x times a number. If x is quantized, the number is stored exactly and the result keeps x's grid.
TensorId times(Builder& builder, TensorId x, float factor);

/// A ReduceMean or a ReduceSum that keeps its axes, in steps that are no long sums. If x is
/// quantized, every step keeps x's grid, which has room for a mean but not for a sum.
TensorId reduced_in_steps(Builder& builder, const std::string& op, TensorId x, Shape axes);

/// The same values, from an op that the compiler cannot merge with the activation that follows.
TensorId unfused(Builder& builder, TensorId x);

}  // namespace wavefold
