// The conditions and workarounds behind the table in faults.cpp, which the lowering also uses.
#pragma once

#include "graph/builder.h"
#include "htp/chips.h"

namespace wavefold {

constexpr bool padding_outruns_kernel(Index padding, Index reach) { return padding > reach; }

/// Whether a row of this length, if the compiler folds it into 8, gives rows shorter than the halo.
bool halo_outruns_folded_row(Index length, Index halo);

/// `halo` is in columns, and is attached in whole tiles of `tile` columns.
constexpr bool row_is_within_halo(Index width, Index halo, Index tile) {
  return halo > 1 && round_up(halo, tile) >= width;
}

constexpr bool is_slow_to_transpose_folded(Index elements) { return elements > Index{1} << 20; }

/// Whether this many chunks should be joined channel-last and transposed once. On SA8255, joining
/// 12 to 36 chunks of 128 channels along the innermost axis raises the total estimate by 2% to 12%.
constexpr bool is_slow_to_join_channels_first(Index chunks, Index channels) {
  return chunks >= 12 && channels >= kTileDepth;
}

/// Whether a tensor may start inside a tile.
inline bool is_unaligned(Offsets offsets) { return offsets.reset(0).any(); }

/// Gives the node that writes a tensor, looking through Q and DQ. Null for an input or a constant.
using Producer = std::function<const Node*(TensorId)>;

/// The Producer refers to both arguments.
Producer producer_in(const Graph& graph, const Links& links);

/// The node that computed the values of `x`, looking through Transposes and Reshapes.
const Node* origin_of(const Producer& producer, TensorId x);

/// Whether an operand is whole along the last two axes of `result`, and repeats along the third
/// last.
bool repeats_a_plane(const Shape& operand, const Shape& result);

/// If the node is a layer norm, or subtracts the mean as one does: the Adds and Muls ahead of it
/// that repeat a plane. The compiler reshapes a norm's input ahead of such ops, but not the plane.
std::vector<const Node*> broadcasts_ahead_of_norm(const Graph& graph, const Producer& producer,
                                                  const Node& node);

/// If the node is a Mul: the positions of its inputs that the compiler miscomputes, each of which
/// is a 16-bit Tanh on one row of 16 samples from a convolution or a matrix product.
std::vector<std::size_t> spoiled_tanh_factors(const Graph& graph, const Producer& producer,
                                              const Node& node);

bool is_unfolded_padded_conv(const Graph& graph, const Node& node);

/// A copy of `x`, through a Pad and a Slice that neither ONNX Runtime nor the compiler looks
/// through.
TensorId copied(Builder& builder, TensorId x, Index axis);

/// Makes the node read copies of its inputs at these positions.
void copy_inputs(Builder& builder, Node& node, const std::vector<std::size_t>& positions);

/// A copy of `x` that starts on a tile's border.
TensorId realigned(Builder& builder, TensorId x, Index axis);

/// A constant Pad whose padding a Where then writes again, since the Pad alone can leave stale
/// samples there.
TensorId padded_twice(Builder& builder, TensorId x, Index axis, Index before, Index after,
                      TensorId value);

/// Returns `x`, copied if a padded convolution computed it. Call this before a Reshape into other
/// rows, because the compiler would otherwise move the Reshape ahead of the convolution.
TensorId safe_to_fold(Builder& builder, TensorId x);

/// Whether the node is a convolution that the compiler computes imprecisely if its weights have 16
/// bits: one that is dilated, or has more than 8 taps for each step of its stride.
bool spoils_16_bit_weights(const Graph& graph, const Node& node);

/// How many values a sum, a mean or an average pool adds into each output. Zero for any other node.
Index terms_summed_by(const Graph& graph, const Node& node);

/// x times a number. If x is quantized, the number is stored exactly and the result keeps x's grid.
TensorId times(Builder& builder, TensorId x, float factor);

/// A ReduceMean or a ReduceSum that keeps its axes, split into steps of at most kSafeSum terms.
/// If x is quantized, every step keeps x's grid, which has room for a mean but not for a sum.
TensorId reduced_in_steps(Builder& builder, const std::string& op, TensorId x, Shape axes);

/// A copy of `x`, from an op that the compiler cannot merge with the activation that follows.
TensorId unfused(Builder& builder, TensorId x);

}  // namespace wavefold
