// Legal graphs that QAIRT 2.51 computes wrongly, and how to write them instead.
#pragma once

#include "graph/builder.h"

namespace wavefold {

/// The reach that an undilated kernel needs on `x`. The compiler moves the kernel's start back to a
/// tile's border, and computes garbage if that is further than the kernel reaches.
Index least_reach(const Builder& builder, TensorId x, Index axis, Index padding, Index tile);

/// As Builder::pad. A Pad of a slice that starts inside a tile can leave the old samples in place.
TensorId safely_padded(Builder& builder, TensorId x, Index axis, Index before, Index after,
                       const std::string& mode = "constant", TensorId value = kNoTensor);

/// The compiler would move a Reshape into rows ahead of a padded convolution, with no halos.
TensorId safe_to_fold(Builder& builder, TensorId x);

/// ONNX Runtime would merge a Pad into the MaxPool after it, and then refuse the model.
TensorId safe_to_pool(Builder& builder, TensorId x);

}  // namespace wavefold
