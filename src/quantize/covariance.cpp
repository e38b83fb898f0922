#include "quantize/covariance.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numeric>

namespace wavefold {
namespace {

using MatrixView = Eigen::Map<Eigen::MatrixXf>;

// Products of matrices are many times faster than the same work on one vector at a time.
constexpr Index kVectorsAtOnce = 128;

/// The Cholesky factor of `sum`, with rows and columns permuted by `order`. Each diagonal element
/// first grows by `damping` times (the element plus a small share of the diagonal's mean).
Eigen::MatrixXf damped_factor(const MatrixView& sum, const std::vector<Index>& order,
                              float damping) {
  constexpr float kShareOfMean = 0.2F;
  const Index size = sum.rows();
  const float least = kShareOfMean * sum.diagonal().mean();
  Eigen::MatrixXf factor(size, size);
  // Float rounding can leave the sum not quite positive definite, so retry with more damping.
  for (int tries = 0; tries < 4; ++tries, damping *= 10) {
    for (Index column = 0; column < size; ++column) {
      for (Index row = column; row < size; ++row) {
        const auto [low, high] = std::minmax(order[row], order[column]);
        factor(row, column) = sum(high, low);
      }
      factor(column, column) += damping * (factor(column, column) + least);
    }
    const Eigen::LLT<Eigen::Ref<Eigen::MatrixXf>> in_place(factor);
    if (in_place.info() == Eigen::Success && std::isfinite(factor.diagonal().sum())) return factor;
  }
  // The inputs were all zero, or their squares overflowed. With the identity as the factor, each
  // weight is rounded to nearest, with no error compensation.
  factor.setIdentity();
  return factor;
}

}  // namespace

void Covariance::add(std::span<const float> vector) {
  if (!std::isfinite(std::reduce(vector.begin(), vector.end()))) return;
  pending_.insert(pending_.end(), vector.begin(), vector.end());
  if (++count_ % kVectorsAtOnce == 0) sum_pending();
}

void Covariance::sum_pending() {
  sum_.resize(size_ * size_);
  if (pending_.empty()) return;
  const MatrixView vectors(pending_.data(), size_, std::ssize(pending_) / size_);
  MatrixView(sum_.data(), size_, size_).selfadjointView<Eigen::Lower>().rankUpdate(vectors);
  pending_.clear();
}

/// With the covariance factored as L L^T, a row's rounding errors e add |e L|^2 of squared output
/// error. Element j of e L depends only on the errors from j on, so rounding from the last column
/// backwards lets each error bring one element near zero.
void Covariance::round(std::vector<float>& weights, float limit) && {
  // Damping grows as vectors get scarce, since correlations in few vectors generalize poorly.
  constexpr float kLeastDamping = 1e-4F;
  constexpr float kDampingOfSquareData = 0.08F;
  constexpr float kMostDamping = 3;
  sum_pending();
  const MatrixView sum(sum_.data(), size_, size_);
  std::vector<Index> order(size_);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](Index column) { return sum(column, column); });
  const float scarcity = static_cast<float>(size_) / static_cast<float>(count_ + 1);
  const Eigen::MatrixXf factor = damped_factor(
      sum, order,
      std::min(kLeastDamping + (kDampingOfSquareData * scarcity * scarcity), kMostDamping));

  MatrixView given(weights.data(), std::ssize(weights) / size_, size_);
  Eigen::MatrixXf errors(given.rows(), size_);
  for (Index end = size_; end > 0; end -= kVectorsAtOnce) {
    const Index begin = std::max<Index>(end - kVectorsAtOnce, 0);
    Eigen::MatrixXf carried(given.rows(), end - begin);
    carried.noalias() =
        errors.rightCols(size_ - end) * factor.block(end, begin, size_ - end, end - begin);
    for (Index column = end - 1; column >= begin; --column) {
      for (Index row = 0; row < given.rows(); ++row) {
        float& weight = given(row, order[column]);
        const float wanted = weight + (carried(row, column - begin) / factor(column, column));
        const float whole = std::nearbyint(std::clamp(wanted, -limit, limit));
        errors(row, column) = weight - whole;
        weight = whole;
      }
      for (Index earlier = begin; earlier < column; ++earlier)
        carried.col(earlier - begin) += factor(column, earlier) * errors.col(column);
    }
  }
}

}  // namespace wavefold
