// How the chip rounds a sum of products with 16-bit activations. The emulators of Hexagon v68 to
// v81 agree: each drops the low bits of the sum and of the bias, and only then adds the two.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

namespace wavefold {

/// With 8-bit weights, a sum is rounded down to a multiple of this. A zero point that is such a
/// multiple adds no rounding of its own, however a rewrite divides a kernel's taps.
inline constexpr std::int32_t kSumStep = 256;

/// A convolution copies 16 bits exactly if it reads its input three times, with these weights.
inline constexpr std::array<std::int8_t, 3> kWeightsThatCopy{127, 127, 2};

/// A sum is rescaled by the input's scale times the weights' over the output's. With 8-bit weights,
/// a smaller factor than this gives garbage.
inline constexpr float kLeastFactor = 0x1p-24F;

/// A ReduceSum or a ReduceMean adds its 16-bit values in 32 bits, which more of them can overflow.
inline constexpr std::int64_t kLongestSum = 1 << 15;

inline constexpr std::int32_t kFirstWith16BitWeights = 73;

/// In steps of the input's scale times the weights'.
struct OffsettingBias {
  double stored = 0;
  double missing = 0;  ///< From the chip's output on average, since the bias too is rounded.
};

/// The bias with which the chip comes closest to adding `wanted`. `output_zero` is the output's
/// zero point, in the same steps. The CPU drops no bits, so its outputs are half a step too high.
inline OffsettingBias offsetting_bias(double wanted, double output_zero, std::int64_t weight_bits,
                                      std::int32_t architecture) {
  const double step = std::ldexp(kSumStep, static_cast<int>(weight_bits) - 8);
  // Older chips round the bias and the zero point as one, and the margin keeps that sum above its
  // multiple.
  const bool joins_zero = architecture < kFirstWith16BitWeights;
  const double zero = joins_zero ? output_zero : 0;
  const double margin = joins_zero ? step / 16 : 0;
  const double added = (step * (std::floor((wanted + zero) / step) + 1)) - zero;
  return {.stored = added + margin, .missing = wanted - (added - (step / 2))};
}

}  // namespace wavefold
