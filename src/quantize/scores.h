// Finds the tensors that only shift or select the inputs of a Softmax.
#pragma once

#include "quantize/roles.h"

namespace wavefold {

/// Models hide a score with a number of 1e4 or more. Anything above this counts as such a number.
inline constexpr float kHides = 5000;

/// The factor by which a huge value in this input reaches the node's output. Zero if the node does
/// anything else with such a value.
float gain_through(const Roles& roles, const Node& node, std::size_t position);

struct Scores {
  explicit Scores(const Roles& roles);

  /// By tensor: the least factor by which it reaches a Softmax. Zero if it has any other use.
  std::vector<float> gains;
  /// By tensor: whether it reaches a Softmax through no arithmetic.
  std::vector<bool> is_last;
  /// By tensor: whether it reaches a Softmax through any ops that are not products with weights.
  std::vector<bool> is_near;
};

}  // namespace wavefold
