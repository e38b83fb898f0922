// Steps that treat each sample on its own, in a layout. Their output's tail may hold any value.
#pragma once

#include "lower/folding.h"

namespace wavefold {

/// `inputs` share one layout, which must have no phases if an input is broadcast over channels.
TensorId map_elements(Builder& builder, const Elementwise& map, const std::vector<Folded>& inputs,
                      const Signal& output);

TensorId scale_and_shift(Builder& builder, const Affine& affine, const Folded& x);

TensorId select_channels(Builder& builder, const SelectChannels& select, const Folded& x);
TensorId join_channels(Builder& builder, const std::vector<Folded>& inputs, const Signal& output);

/// `x` has no phases.
TensorId across_channels(Builder& builder, const AcrossChannels& across, TensorId x,
                         const Signal& output);

}  // namespace wavefold
