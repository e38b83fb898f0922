// The ops that turn a small error of the NPU into a different signal.
#pragma once

#include "graph/marks.h"
#include "lengths/open_model.h"

namespace wavefold {

/// Only those count whose result reaches more of the network.
struct Magnifiers {
  explicit Magnifiers(const OpenModel& model);

  /// Such as the Ceil of a duration. The least change of an input can move an output by a step.
  Marks roundings;
  Marks ahead_of_roundings;
  /// Such as a pitch that is summed into a phase, where errors add up without bound. It holds those
  /// sums too. A rounding between a node and a sum removes the node's error, or is judged itself.
  Marks ahead_of_sums;

  /// The outputs of the first roundings that an error in `tensors` reaches.
  [[nodiscard]] std::vector<TensorId> rounded_after(const Graph& graph,
                                                    const std::vector<TensorId>& tensors) const;
};

/// Whether so few values moved, and by so little, that a listener would not notice.
bool is_harmless(const Movement& movement);

}  // namespace wavefold
