// Finds the stretches of a model that can run on the NPU at a padded length, whatever their ops.
#pragma once

#include "padded/tails.h"

namespace wavefold {

struct PaddedPart {
  LengthRange range;
  /// The nodes that no other part runs. The ops ahead of the first product are not listed, since
  /// the CPU repeats them if it needs them too.
  std::vector<std::int32_t> nodes;
  std::vector<TensorId> inputs;
  std::vector<TensorId> measured;  ///< Tensors from outside of which only the shape is read.
  std::vector<TensorId> outputs;   ///< The caller adds the outputs that it needs.
  PaddingRules rules;

  /// Whether the runtime can crop one of the nodes' outputs to its true elements.
  bool can_give(const OpenModel& model, TensorId id);
};

/// Nodes that run together in one call.
using Group = std::vector<std::int32_t>;

struct Cores {
  /// The nodes from the first op that needs the whole signal to the last, such as a stack of
  /// attention layers.
  Marks inside;
  Marks attached;  ///< The nodes before and after `inside` that could run in the same call.
};

class PartFinder {
 public:
  /// Of the `ranges` of one symbol, the first that suits the most nodes is used. A part needs
  /// `least_macs` or more.
  PartFinder(const OpenModel& model, const Marks& allowed, const std::vector<LengthRange>& ranges,
             double least_macs);

  /// Whether the node can be padded along some symbol.
  [[nodiscard]] bool can_pad(std::int32_t node) const;
  /// Finds the cores. The nodes in `served` are exact without padding, so they start no core.
  [[nodiscard]] Cores cores(const Marks& served) const;
  /// The heaviest parts among `allowed` that can each run in one call, before or after each group.
  [[nodiscard]] std::vector<PaddedPart> parts(Marks allowed, std::vector<Group> groups) const;

 private:
  struct Choice {
    LengthRange range;
    PaddingRules rules;  ///< Derived for every node that may go on the NPU.
  };

  const OpenModel& model_;
  std::vector<Choice> choices_;
  double least_macs_;
};

}  // namespace wavefold
