// How a model's own mask hides attention scores, which decides what can hide a tail among them.
#pragma once

#include "lengths/open_model.h"

namespace wavefold {

/// It stands for minus infinity in fp16, with room for one more step below it.
inline constexpr float kLowestScore = -30'000;

/// The large constants on the way to a Softmax. They matter for a row that the model hides wholly,
/// such as that of a padded frame: a tail must not take that row's weight.
struct Hiding {
  bool has_infinity = false;  ///< Such a row is NaN, which the model may replace by zeros.
  bool has_huge = false;      ///< It swallows a score, so such a row has equal weights.
  bool has_other = false;     ///< A lesser constant, or a mask that the caller gives as a sum.

  /// Whether all hidden scores may be raised to kLowestScore.
  [[nodiscard]] bool can_be_raised() const { return (has_infinity || has_huge) && !has_other; }
};

/// The search goes back from `scores` as far as the products. `padded` is the model at the padded
/// length, with the constants that it has there.
Hiding hiding_in(const OpenModel& model, const Graph& padded, TensorId scores);

/// Whether the tensor is only added to or chosen among attention scores, on its way to a Softmax.
/// There a value below fp16's range is harmless.
bool feeds_only_softmax(const OpenModel& model, TensorId id);

}  // namespace wavefold
