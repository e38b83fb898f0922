// Steps as ordinary ops on one row, [N, C, 1, T], for the optimizer to read again.
#pragma once

#include "graph/builder.h"
#include "timeline/region.h"

namespace wavefold {

/// The input samples that `spell_conv` must be given.
Span conv_input(const Taps& taps, Span outputs);

/// `x` holds conv_input(conv.taps, outputs).
TensorId spell_conv(Builder& builder, Convolve conv, TensorId x, Span outputs,
                    const std::optional<Quantization>& grid);

/// Turns `times` blocks of channels into as many samples.
TensorId interleaved(Builder& builder, TensorId x, Index times);

/// A product, sum or the like, with broadcasting.
TensorId binary(Builder& builder, const std::string& op, TensorId a, TensorId b,
                const std::optional<Quantization>& grid = std::nullopt);

/// A norm whose statistics are over the samples at which `mask` is 1. `masked` is x times `mask`.
TensorId masked_norm(Builder& builder, const NormalizeTime& norm, TensorId x, TensorId masked,
                     TensorId mask);

/// The weights W, R and B of a recurrent layer that has a mask as one more input channel. While the
/// mask and the other channels are zero, a state of zeros stays zero.
std::vector<Weights> resting_recurrence(const Builder& builder, const Recur& recur);

}  // namespace wavefold
