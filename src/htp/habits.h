// What the compiler does to a graph by itself. The cost model, the lowering and `explain` all ask
// here, so that they agree.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// A longer kernel, or a dilated one, runs on the compiler's general convolution.
inline constexpr Index kLongestFastKernel = 7;
/// That convolution is many times slower again on a kernel longer than this.
inline constexpr Index kLongestRowKernel = 16;

/// A convolution along a single row.
struct RowConv {
  Index length = 1;  ///< Of its output.
  Index reach = 0;   ///< From its first tap to its last.
  Index pad_before = 0;
  Index pad_after = 0;
  bool resamples = false;  ///< Strided or transposed.
  bool is_depthwise = false;
  bool is_quantized = false;
};

/// Whether a row of this length splits evenly into the rows of a tile.
bool fills_tile_rows(Index length);

/// Whether the compiler folds the convolution into 8 rows. It leaves any other at height 1.
bool folds_by_itself(const RowConv& conv);

/// None unless the node is a convolution of a 1-D or 1xW signal. Only its inputs' shapes are read.
std::optional<RowConv> as_row_conv(const Graph& graph, const Node& node);

/// Whether the node is a convolution that the compiler folds.
bool folds_by_itself(const Graph& graph, const Node& node);

/// The compiler's estimate for a max pool over a whole row that is too long for its fast kernel.
/// 0 for any other node.
double long_max_pool_microseconds(const Graph& graph, const Node& node);

/// Whether the compiler merges an activation into the convolution ahead of it. It does so unless
/// it has folded the convolution, or cut a long one into whole tiles and a remainder.
bool fuses_activation(const RowConv& conv);

/// Whether it can merge an activation into this op of a graph that is already in rows.
bool fuses_activation(const Node& writer);

}  // namespace wavefold
