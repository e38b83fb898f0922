// Rounds weights so that their errors cancel on the inputs that a layer really gets.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// The sum of x x^T over input vectors x.
class Covariance {
 public:
  explicit Covariance(Index size) : size_(size) {}

  /// Leaves out a vector that is not finite.
  void add(std::span<const float> vector);
  [[nodiscard]] Index count() const { return count_; }

  /// Rounds to whole numbers within ±`limit`. `weights` has a column for each element of a vector,
  /// and is stored column by column. Each column's error is offset in those still to be rounded,
  /// as in GPTQ (arXiv 2210.17323).
  void round(std::vector<float>& weights, float limit) &&;

 private:
  void sum_pending();

  Index size_;
  Index count_ = 0;
  std::vector<float> sum_;  ///< Only its lower triangle is kept.
  std::vector<float> pending_;
};

}  // namespace wavefold
