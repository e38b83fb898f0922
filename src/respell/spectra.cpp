// Fourier transforms, as products with their basis.
#include <cmath>
#include <complex>
#include <numbers>

#include "respell/rows.h"

namespace wavefold {
namespace {

/// The real factor from a part (0 for real, 1 for imaginary) of a sample to a part of a bin.
class Basis {
 public:
  Basis(Index length, bool is_inverse) {
    const auto size = static_cast<double>(length);
    for (Index i = 0; i < length; ++i) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(i) / size;
      roots_.push_back(is_inverse ? std::polar(1 / size, angle) : std::polar(1.0, -angle));
    }
  }

  [[nodiscard]] float at(Index sample, Index sample_part, Index bin, Index bin_part) const {
    std::complex<double> factor = roots_[sample * bin % std::ssize(roots_)];
    if (sample_part == 1) factor *= std::complex<double>(0, 1);
    return static_cast<float>(bin_part == 0 ? factor.real() : factor.imag());
  }

 private:
  std::vector<std::complex<double>> roots_;
};

struct ShortTime {
  TensorId signal;  ///< [batch, 1, samples]
  Slide slide;
  std::vector<float> window;
  Index frames;
  Index bins;
};

/// Reads an STFT. None unless its signal is real, and its window and step are constant.
std::optional<ShortTime> short_time_of(Speller& speller, const Node& stft) {
  const TensorId x = stft.inputs[0];
  const Shape output = speller.shape(stft.outputs.at(0));
  const auto step = integers_of(speller.source, input_at(stft, 1));
  auto window = speller.floats_of(input_at(stft, 2));
  const auto length = integers_of(speller.source, input_at(stft, 3));
  if (input_at(stft, 2) == kNoTensor && length && length->at(0) > 0 &&
      length->at(0) <= kMostWrittenWeights) {
    window = std::vector(length->at(0), 1.0F);
  }
  if (!step || step->at(0) < 1 || !window || output.size() != 4 || speller.rank(x) < 2 ||
      !is_float(speller.type(x)) || (length && length->at(0) != std::ssize(*window)) ||
      2 * output[2] * std::ssize(*window) > kMostWrittenWeights) {
    return std::nullopt;
  }
  const Shape row{speller.size(x, 0), 1, speller.size(x, 1)};
  if (element_count(row) != element_count(speller.shape(x))) return std::nullopt;
  return ShortTime{speller.reshape(speller.ahead_of_reshapes(x), row),
                   {.kernel = std::ssize(*window), .stride = step->at(0)},
                   *window,
                   output[1],
                   output[2]};
}

/// [batch, bins x parts, frames], with the given parts of each bin side by side.
TensorId spectrum(Speller& speller, const ShortTime& stft, const Shape& parts) {
  const Index length = stft.slide.kernel;
  const Basis basis(length, false);
  std::vector<float> filters;
  for (Index bin = 0; bin < stft.bins; ++bin) {
    for (const Index part : parts) {
      for (Index i = 0; i < length; ++i)
        filters.push_back(stft.window[i] * basis.at(i, 0, bin, part));
    }
  }
  const Shape shape{stft.bins * std::ssize(parts), 1, length};
  return speller.convolve(stft.signal, speller.floats(std::move(filters), shape, stft.signal),
                          kNoTensor, {stft.slide}, {stft.frames});
}

}  // namespace

bool write_stft(Speller& speller) {
  const auto stft = short_time_of(speller, speller.node());
  return stft && speller.give(speller.transpose(spectrum(speller, *stft, {0, 1}), {0, 2, 1}));
}

/// Avoids a last axis of 2 for the real and imaginary parts, so that a region can hold every op.
bool write_stft_power(Speller& speller) {
  const Node& node = speller.node();
  TensorId x = speller.input();
  if (node.op == "ReduceSum") {
    const Node* square = speller.cover(x, {"Mul", "Pow"});
    if (square == nullptr || (square->op == "Mul" ? input_at(*square, 1) != square->inputs[0]
                                                  : !speller.is_number(input_at(*square, 1), 2))) {
      return false;
    }
    x = square->inputs[0];
  }
  const Node* transform = speller.cover(x, {"STFT"});
  const auto axes = integers_operand(speller.source, node, 1, "axes", {});
  if (transform == nullptr || (axes != Shape{-1} && axes != Shape{3})) return false;
  const auto stft = short_time_of(speller, *transform);
  if (!stft) return false;
  const auto squared = [&](Index part) {
    const TensorId values = spectrum(speller, *stft, {part});
    return speller.apply("Mul", {values, values});
  };
  TensorId y = speller.apply("Add", {squared(0), squared(1)});
  if (node.op == "ReduceL2") y = speller.apply("Sqrt", {y});
  return speller.give(speller.transpose(y, {0, 2, 1}));
}

bool write_dft(Speller& speller) {
  constexpr Index kOpsetWithAxisInput = 20;
  const Node& node = speller.node();
  const TensorId x = speller.input();
  const Shape output = speller.output_shape();
  const auto axes = speller.opset() < kOpsetWithAxisInput
                        ? Shape{attribute<Index>(node, "axis", 1)}
                        : integers_operand(speller.source, node, 2, "", {-2});
  const bool is_inverse = attribute<Index>(node, "inverse", 0) != 0;
  if (!axes || !is_float(speller.type(x)) || std::ssize(output) != speller.rank(x) ||
      (is_inverse && attribute<Index>(node, "onesided", 0) != 0)) {
    return false;
  }
  const Index axis = speller.axis_of(x, axes->at(0));
  const auto length = integers_operand(speller.source, node, 1, "", {speller.size(x, axis)});
  const Index parts = speller.shape(x).back();
  if (!length || length->at(0) < 1 || length->at(0) > kMostWrittenWeights || parts > 2 ||
      axis + 1 == speller.rank(x)) {
    return false;
  }
  const Index samples = std::min(speller.size(x, axis), length->at(0));
  const Shape filter{2 * output[axis], samples * parts, 1, 1};
  if (element_count(filter) > kMostWrittenWeights) return false;
  const Basis basis(length->at(0), is_inverse);
  std::vector<float> factors;
  for (Index row = 0; row < filter[0]; ++row) {
    for (Index column = 0; column < filter[1]; ++column)
      factors.push_back(basis.at(column / parts, column % parts, row / 2, row % 2));
  }
  TensorId y = speller.slice(x, axis, 0, samples);
  const Index ahead = element_count({output.begin(), output.begin() + axis});
  const Index between = element_count({output.begin() + axis + 1, output.end() - 1});
  const auto swapped = [&](TensorId value, const Shape& shape) {
    return between == 1 ? value : speller.transpose(speller.reshape(value, shape), {0, 2, 1, 3});
  };
  y = speller.reshape(swapped(y, {ahead, samples, between, parts}),
                      {1, 1, ahead * between, filter[1]});
  // The compiler refuses some MatMuls that follow a Reshape, but accepts this convolution.
  y = speller.convolve(speller.transpose(y, kChannelsFirst),
                       speller.floats(std::move(factors), filter, x), kNoTensor, {{}, {}},
                       {1, ahead * between});
  return speller.give(
      swapped(speller.transpose(y, kChannelsLast), {ahead, between, output[axis], 2}));
}

}  // namespace wavefold
