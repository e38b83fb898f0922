// Legal graphs that QAIRT 2.51 computes wrongly, and how to write them instead.
#pragma once

#include "graph/builder.h"

namespace wavefold {

/// For an undilated kernel. The compiler moves the kernel's start back to a tile's border, and
/// computes garbage if that is further than the kernel reaches.
TensorId safe_to_convolve(Builder& builder, TensorId x, Index axis, Index padding, Index reach,
                          Index tile);

/// Whether `x` may start inside a tile.
bool may_be_unaligned(const Builder& builder, TensorId x, Index axis);

/// A constant Pad, with the padding written again by a Where. The Pad alone can leave stale samples
/// there if its input is unaligned, or if its output is joined along the same axis.
TensorId padded_twice(Builder& builder, TensorId x, Index axis, Index before, Index after,
                      TensorId value);

/// The compiler would move a Reshape ahead of a padded convolution, with no halos.
TensorId safe_to_fold(Builder& builder, TensorId x);

/// ONNX Runtime would merge a Pad into the MaxPool after it, and then refuse the model.
TensorId safe_to_pool(Builder& builder, TensorId x);

}  // namespace wavefold
