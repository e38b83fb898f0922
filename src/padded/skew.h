// Recognises the Pad, Reshapes and Slices with which relative attention shifts each row of a matrix
// by its own amount. No op of that chain can be padded by itself, but the whole chain can.
#pragma once

#include "graph/marks.h"
#include "lengths/open_model.h"
#include "padded/range.h"

namespace wavefold {

/// output[..., i, k] is source[..., i, k + slope * i + first], or zero where there is no such
/// column.
struct Skew {
  std::vector<std::int32_t> nodes;
  std::size_t source_position = 0;  ///< Among the first node's inputs.
  TensorId output = kNoTensor;
  Length first;
  bool reads_outside = false;  ///< Whether some row reads a column that the source lacks.
  bool reads_all = false;      ///< Whether every row reads every column.
};

/// The chain of `allowed` nodes that begins at `start`, if it is a skew at every length.
std::optional<Skew> skew_from(const OpenModel& model, std::int32_t start, const Marks& allowed,
                              LengthRange& range);

}  // namespace wavefold
