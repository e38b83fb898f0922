// Replaces the huge negative number of an attention mask with one that a grid can cover.
#pragma once

#include "quantize/grids.h"
#include "wavefold/quantize.h"

namespace wavefold {

/// The tensors that hold an attention mask, or masked scores, on the way to a Softmax.
struct MaskedScores {
  std::vector<TensorId> tensors;
  float fill = 0;  ///< Low enough to hide any score in the calibrated range.

  /// Makes each tensor's range end at the fill, whether or not the samples set the mask.
  void adjust(std::vector<ValueRange>& seen) const;
};

/// Raises the masks' constants in `graph` to the fill. A mask that is an input needs no change,
/// since it saturates at the end of its range.
MaskedScores raise_masks(Graph& graph, const SampleRunner& samples);

}  // namespace wavefold
