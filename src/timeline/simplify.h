// Exact rewrites of a region that hold in every layout.
#pragma once

#include "timeline/region.h"

namespace wavefold {

/// Runs the passes below, from recognise_activations to absorb_past, in their order.
void simplify(Region& region, Precision precision);

/// Turns the Erf form of GELU into one step, and Pow(x, 2) into Mul.
void recognise_activations(Region& region);

/// A fused GELU is many times faster and 15 dB less precise. Fusion is therefore allowed only where
/// the source's GELU is fused too, or where so many are fused that one more adds little noise.
void allow_gelu_fusion(Region& region);

/// Moves zero padding, crops and channel shuffles into the convolutions beside them.
void absorb_movement(Region& region);

/// Moves float32 arithmetic by constants into weights, wherever they stay well within fp16's range.
/// Weights that will be quantized take only a common factor, which leaves their rounding as it is.
void fold_arithmetic(Region& region, bool will_be_quantized);

/// The Affine for an Add, Sub, Mul or Div by one constant, or by a constant for each channel. None
/// for any other op, or if fp16 could not hold the result.
std::optional<Affine> affine_of(std::string_view op, const std::vector<float>& values,
                                bool constant_first, Index channels);

/// `conv` and then `affine`, as one float32 convolution. None if the new weights would fit fp16's
/// range worse than the old.
std::optional<Convolve> followed_by(Convolve conv, const Affine& affine);

/// Where a stateful model concatenates a signal's past to it, makes the convolutions and crops that
/// follow read the past and the signal as two inputs, so that the signal can stay folded. It must
/// run after absorb_movement.
void absorb_past(Region& region);

/// Moves edge padding into the convolutions that read it, so that the signal keeps its length and
/// its phases. Only the lowering supports such convolutions.
Region with_edges_absorbed(Region region);

/// The region with one Tanh for both halves of each WaveNet gate, or none if it has no gate. This
/// form is often far faster, but a nearly closed gate loses precision in fp16, so it is optional.
std::optional<Region> with_joined_gates(const Region& source);

/// Makes the readers of each signal read `replacement[signal]`. A replacement is not itself
/// replaced.
void replace_signals(Region& region, const std::vector<SignalId>& replacement);

/// Whether the step's inputs and output are float32 and not quantized, so that its arithmetic may
/// be regrouped.
bool is_plain_float(const Region& region, const Step& step);

}  // namespace wavefold
