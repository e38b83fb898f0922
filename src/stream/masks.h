// Where each signal begins and ends, computed from a piece's one mask input.
#pragma once

#include "stream/timing.h"

namespace wavefold {

/// One term of a mask: `started` if the signal has begun by `position + shift`, plus `ended` if the
/// signal has ended by then.
struct MaskTerm {
  Index shift = 0;
  Index started = 0;
  Index ended = 0;
};
using MaskTerms = std::vector<MaskTerm>;

inline MaskTerms inside_signal() { return {{0, 1, -1}}; }
inline MaskTerms ahead_of_start(Index by) { return {{by, 1, 0}, {by - 1, -1, 0}}; }
inline MaskTerms past_last_sample(Index by) { return {{1 - by, 0, 1}, {-by, 0, -1}}; }

/// A convolution of the mask input. Each of its outputs holds the next samples of the wanted mask,
/// one in each channel.
struct MaskFilter {
  Convolve conv;
  Index outputs = 0;
};

/// The filter that gives the sum of `terms` at the positions `span` of a signal.
MaskFilter mask_filter(const Timing& timing, SignalId signal, Span span, const MaskTerms& terms,
                       const std::optional<Quantization>& activations);

/// A quantization of the same type as `activations` that represents 0 and 1 exactly.
std::optional<Quantization> grid_for_masks(std::optional<Quantization> activations);

}  // namespace wavefold
