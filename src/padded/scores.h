// How a model's own mask hides attention scores, which decides what value can hide the scores of a
// tail.
#pragma once

#include "lengths/open_model.h"

namespace wavefold {

/// Stands in for minus infinity in fp16. Twice this value still fits, for hiding a tail below it.
inline constexpr float kLowestScore = -30'000;

/// An ordinary score that is added to a number this large is lost to float32 rounding.
inline constexpr float kSwallowsScores = 1e9F;

/// The large constants that reach a Softmax. They matter for a row that the model masks completely,
/// such as the row of a padded frame, since the tail must not take that row's weight.
struct Hiding {
  bool has_infinity = false;  ///< Such a row is NaN, which the model may replace by zeros.
  /// A constant so large that a score is lost in it, so such a row has equal weights.
  bool has_huge = false;
  bool has_other = false;  ///< A smaller constant, or an additive mask that comes from an input.

  /// Whether all hidden scores may be raised to kLowestScore.
  [[nodiscard]] bool can_be_raised() const { return (has_infinity || has_huge) && !has_other; }
};

/// Searches back from `scores` as far as the products. `padded` is the model at the padded length,
/// with the constants that it has there.
Hiding hiding_in(const OpenModel& model, const Graph& padded, TensorId scores);

/// Whether the tensor is only added to or chosen among attention scores, on its way to a Softmax.
/// There a value below fp16's range is harmless.
bool feeds_only_softmax(const OpenModel& model, TensorId id);

}  // namespace wavefold
