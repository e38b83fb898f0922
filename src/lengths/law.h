// Writes a length as a law, which a runtime or a few ONNX ops can compute.
#pragma once

#include "lengths/length.h"
#include "wavefold/pieces.h"

namespace wavefold {

/// Applies the law to a clock length. The result is zero or less if the clock is too short.
template <typename Count>
Count length_at(const Law& law, Count clock_length) {
  for (const LawStep& step : law)
    clock_length = floor_div(clock_length + step.add, step.divide) * step.multiply;
  return clock_length;
}

/// The law that reproduces the length's last two jumps between the symbol's values `least` and
/// `most`. The caller must check over which values the law holds.
std::optional<Law> law_near(const Length& length, Index least, Index most);

/// None unless one law gives the length at each value of its symbol from `least` on.
std::optional<Law> law_at_every_length(const Length& length, Index least);

}  // namespace wavefold
