// What the compiler does to a graph by itself. The cost model, the lowering and `explain` all use
// these functions, so that they agree.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// A longer kernel, or a dilated one, runs on the compiler's general convolution.
inline constexpr Index kLongestFastKernel = 7;
/// The general convolution is many times slower still on a kernel longer than this.
inline constexpr Index kLongestRowKernel = 16;

/// A convolution along a single row.
struct RowConv {
  Index length = 1;  ///< The length of the output.
  Index reach = 0;   ///< The distance from the first tap to the last.
  Index pad_before = 0;
  Index pad_after = 0;
  bool resamples = false;  ///< Strided or transposed.
  bool is_depthwise = false;
  bool is_quantized = false;
};

/// Whether a row of this length splits evenly into the rows of a tile.
bool fills_tile_rows(Index length);

/// Whether the compiler folds the convolution into 8 rows. If not, it runs at height 1.
bool folds_by_itself(const RowConv& conv);

/// None unless the node is a convolution of a 1-D or 1xW signal. Only its inputs' shapes are read.
std::optional<RowConv> as_row_conv(const Graph& graph, const Node& node);

/// Whether the node is a convolution that the compiler folds.
bool folds_by_itself(const Graph& graph, const Node& node);

/// The compiler's estimate for a max pool over a whole row that is too long for its fast kernel.
/// 0 for any other node.
double long_max_pool_microseconds(const Graph& graph, const Node& node);

/// Whether the compiler fuses an activation into the preceding convolution. The compiler does so
/// unless it has folded the convolution, or has cut a long row into whole tiles and a remainder.
bool fuses_activation(const RowConv& conv);

/// Whether the compiler can fuse an activation into `writer`, in a graph that is already in rows.
bool fuses_activation(const Node& writer);

}  // namespace wavefold
