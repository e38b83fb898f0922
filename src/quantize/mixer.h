// A convolution or a matrix product, seen as matrices of weights that multiply input vectors.
#pragma once

#include "quantize/covariance.h"

namespace wavefold {

/// The axis of a node's weights along which its output channels lie.
Index output_axis(const Node& node);

class Mixer {
 public:
  Mixer(const Graph& graph, const Node& node);

  /// The memory that `observe` needs, for the input and the covariances.
  [[nodiscard]] Index bytes() const;
  /// Adds vectors from one run's input to the covariances. `runs` is the total number of runs.
  void observe(std::span<const float> input, Index runs);
  [[nodiscard]] bool has_few_samples() const;
  /// Rounds the node's weights, given in steps of their scales, to whole numbers within ±`limit`.
  void round(std::vector<float>& weights, float limit) &&;

 private:
  /// One element of an input vector.
  struct Column {
    Index weight;  ///< The weight's offset from the start of a row.
    Index channel;
    Index down;  ///< The offset from the vector's position in the input.
    Index across;
  };
  /// The weights that multiply the same input vectors: the weights of one group and, in a
  /// transposed convolution, of one output phase. A matrix with too many columns is split into
  /// several blocks.
  struct Block {
    std::vector<Index> rows;  ///< Where each output's weights start.
    std::vector<Column> columns;
    Covariance inputs;
  };

  void add_blocks(Index first_row, Index rows, Index row_step, const std::vector<Column>& columns);
  void read_convolution(const Graph& graph, const Node& node);

  // The input as [batch, channels, height, width]. A matrix product has one vector in each batch.
  Shape input_{1, 1, 1, 1};
  Shape places_{1, 1};  ///< The number of vector positions, down and across.
  Shape strides_{1, 1};
  std::vector<Block> blocks_;
};

}  // namespace wavefold
