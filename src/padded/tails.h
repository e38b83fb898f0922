// Derives which ops give the same values when their tensors are longer than the true length, and
// which of their inputs must be masked for that.
#pragma once

#include "graph/marks.h"
#include "lengths/open_model.h"
#include "padded/range.h"

namespace wavefold {

/// What one axis of a padded tensor holds beside its true elements.
struct Tail {
  /// The true elements begin at offset(padded length) - offset(true length). That is 0 for most
  /// axes, but a table of relative positions grows at both ends.
  Length offset = 0;
  /// Whether the other elements are zero, where the remaining axes are at true elements.
  bool is_zero = false;
};
using Tails = std::vector<Tail>;

/// What a mask puts in a tail.
enum class Fill : std::uint8_t {
  Zero,
  Ignored,   ///< So low that a Softmax gives it no weight.
  Lowest,    ///< The lowest fp16 value.
  Highest,   ///< The highest fp16 value.
  PadValue,  ///< The Pad's constant value.
  Copies,    ///< The samples that a reflect or edge Pad puts after the true end.
};

struct Masking {
  std::size_t input = 0;  ///< The position among the node's inputs.
  Shape axes;
  Fill fill = Fill::Zero;
};

struct PaddingRules {
  /// For each node, the masks that make it exact. None if no masks can.
  std::vector<std::optional<std::vector<Masking>>> masks;
  /// The tails of each tensor that is a constant at the padded length, or is written by a node that
  /// has `masks`. The inner tensors of a skew have an empty list.
  std::vector<std::optional<Tails>> tails;
};

/// Considers only the `allowed` nodes, and nodes that depend on nothing but lengths. The outputs of
/// any other node are assumed to arrive padded with zeros.
PaddingRules padding_rules(const OpenModel& model, const Marks& allowed, LengthRange& range);

}  // namespace wavefold
