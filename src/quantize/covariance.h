// Rounds weights so that their errors cancel on the inputs that a layer really gets.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// The sum of x x^T over input vectors x.
class Covariance {
 public:
  explicit Covariance(Index size) : size_(size) {}

  /// Ignores a vector that holds a NaN or an infinity.
  void add(std::span<const float> vector);
  [[nodiscard]] Index count() const { return count_; }

  /// Rounds `weights` to integers within ±`limit`. `weights` is column-major, with a column for
  /// each element of an input vector. Each column's rounding error is compensated in the columns
  /// still to be rounded, as in GPTQ (arXiv 2210.17323).
  void round(std::vector<float>& weights, float limit) &&;

 private:
  void sum_pending();

  Index size_;
  Index count_ = 0;
  std::vector<float> sum_;  ///< Only its lower triangle is kept.
  std::vector<float> pending_;
};

}  // namespace wavefold
