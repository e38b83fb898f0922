// Narrows the range of attention scores by subtracting the mean key from every key.
#pragma once

#include "wavefold/quantize.h"

namespace wavefold {

/// A vector that all keys share adds one number to a whole row of scores. A Softmax ignores that
/// number, but a grid would have to cover it. Keys are centred only where the samples show that
/// their scores would otherwise be coarse in `precision`.
Graph with_centred_keys(Graph graph, const SampleRunner& samples, Precision precision);

}  // namespace wavefold
