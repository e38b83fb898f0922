// For each op: what padding does to it.
#pragma once

#include "padded/tails.h"

namespace wavefold {

struct OpOutcome {
  Tails tails;  ///< Of each output.
  std::vector<Masking> masks;
};

/// Applies the op's padding rule. `operands` has the tails of the node's value inputs. `range` must
/// cover the sizes of those inputs and of the outputs. None if the op has no rule, or cannot be
/// made exact.
std::optional<OpOutcome> by_op_rule(const OpenModel& model, const Node& node,
                                    const std::map<TensorId, Tails>& operands, LengthRange& range);

}  // namespace wavefold
