// The ops that turn a small error of the NPU into a different signal.
#pragma once

#include "graph/marks.h"
#include "lengths/open_model.h"

namespace wavefold {

/// The ops that magnify an error. An op counts only if its result feeds a later layer with
/// multiply-accumulates.
struct Magnifiers {
  explicit Magnifiers(const OpenModel& model);

  /// Rounding ops, such as the Ceil of a duration. The least change of an input can move an output
  /// by a whole step.
  Marks roundings;
  Marks ahead_of_roundings;
  /// The running sums and the nodes that lead to them, such as a pitch that is summed into a phase,
  /// where errors add up without bound. A rounding between a node and a sum either removes the
  /// node's error, or is checked as a rounding.
  Marks ahead_of_sums;

  /// The outputs of the first roundings that an error in `tensors` reaches.
  [[nodiscard]] std::vector<TensorId> rounded_after(const Graph& graph,
                                                    const std::vector<TensorId>& tensors) const;
};

/// Whether so few values moved, and by so little, that a listener would not notice.
bool is_harmless(const Movement& movement);

}  // namespace wavefold
