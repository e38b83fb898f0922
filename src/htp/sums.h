// How the chip rounds a sum of products with 16-bit activations. The emulators of Hexagon v68 to
// v81 agree: each drops the low bits of the sum and of the bias, and only then adds the two.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

namespace wavefold {

/// With 8-bit weights, a sum is rounded down to a multiple of this. A zero point that is such a
/// multiple adds no rounding error, no matter how a rewrite divides a kernel's taps.
inline constexpr std::int32_t kSumStep = 256;

/// A convolution copies a 16-bit value exactly if it reads the value three times, with these
/// weights, which add up to kSumStep.
inline constexpr std::array<std::int8_t, 3> kWeightsThatCopy{127, 127, 2};

/// A sum is rescaled by the factor input scale * weight scale / output scale. With 8-bit weights, a
/// smaller factor than this gives garbage.
inline constexpr float kLeastFactor = 0x1p-24F;

/// A ReduceSum or a ReduceMean adds 16-bit values in 32 bits, so a longer sum can overflow.
inline constexpr std::int64_t kLongestSum = 1 << 15;

/// Such a sum saturates if it must be rescaled to its output's grid by a smaller factor than this.
inline constexpr float kLeastSumFactor = 0x1p-16F;

/// A sum of this many terms avoids both limits, even if its output's range has headroom.
inline constexpr std::int64_t kSafeSum = kLongestSum / 4;

inline constexpr std::int32_t kFirstWith16BitWeights = 73;

/// Both members are in units of input scale * weight scale.
struct OffsettingBias {
  double stored = 0;
  /// What the chip's output still lacks on average, since the bias is rounded too.
  double missing = 0;
};

/// The bias with which the chip comes closest to adding `wanted`. `output_zero` is the output's
/// zero point, in the same units. The CPU drops no bits, so with this bias its outputs are too high
/// by half of the sum's rounding step.
inline OffsettingBias offsetting_bias(double wanted, double output_zero, std::int64_t weight_bits,
                                      std::int32_t architecture) {
  const double step = std::ldexp(kSumStep, static_cast<int>(weight_bits) - 8);
  // Older chips round the sum of the bias and the zero point. The margin keeps that sum just above
  // a multiple of the step, so that it rounds down to that multiple.
  const bool joins_zero = architecture < kFirstWith16BitWeights;
  const double zero = joins_zero ? output_zero : 0;
  const double margin = joins_zero ? step / 16 : 0;
  const double added = (step * (std::floor((wanted + zero) / step) + 1)) - zero;
  return {.stored = added + margin, .missing = wanted - (added - (step / 2))};
}

}  // namespace wavefold
