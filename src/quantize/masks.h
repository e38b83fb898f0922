// Replaces the huge negative number of an attention mask with one that a grid can cover.
#pragma once

#include "quantize/grids.h"
#include "wavefold/quantize.h"

namespace wavefold {

/// The tensors that hold an attention mask, or masked scores, on the way to a Softmax.
struct MaskedScores {
  /// By tensor: the value of a hidden score.
  std::map<TensorId, float> hidden;

  /// Makes each tensor's range end at its hidden value, whether or not the samples set the mask.
  void adjust(std::vector<ValueRange>& seen) const;
};

/// Gives the masks' constants in `graph` moderate values. A mask that is an input needs no change,
/// since it saturates at the end of its range. Throws InputError for a mask of an unknown form.
MaskedScores moderate_masks(Graph& graph, const SampleRunner& samples);

}  // namespace wavefold
