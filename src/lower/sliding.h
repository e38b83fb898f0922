// Convolutions and poolings in a layout.
#pragma once

#include "lower/folding.h"

namespace wavefold {

struct SlidingOptions {
  Method method = Method::Aligned;
  Index alignment = 1;  ///< The size of a tile along the layout's time axis.
};

/// The layout in which a convolution must get its input, to run in the layout of its stage.
Layout input_layout(const Convolve& conv, const Layout& stage, Method method);

Folded convolve(Builder& builder, Folded x, const Convolve& conv, const Signal& output,
                SlidingOptions options);

Folded max_pool(Builder& builder, const Folded& x, const MaxPool& pool, const Signal& output);

}  // namespace wavefold
