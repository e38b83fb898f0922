// Pads and crops along time that no convolution could absorb.
#pragma once

#include "lower/folding.h"

namespace wavefold {

Flat retime_flat(Builder& builder, Flat x, const Retime& retime, Index length);

/// A delay line: the signal shifted `delay` samples later, with its past filling the start.
Folded delayed(Builder& builder, const Folded& x, Index delay, Index length, Index alignment);

/// Whether the padding is short enough to be written into the rows of a layout with no phases.
bool can_retime_in(const Layout& layout, const Retime& retime, Index from_length, Index length);

/// Shifts each row, and then writes the padding over the ends of the signal.
Folded retime_folded(Builder& builder, const Folded& x, const Retime& retime, Index length,
                     Index alignment);

}  // namespace wavefold
