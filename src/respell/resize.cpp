// A nearest Resize whose rounding mode the QNN provider does not support.
#include <algorithm>
#include <cmath>

#include "respell/rows.h"

namespace wavefold {
namespace {

/// The input sample that an output sample copies, as ONNX defines it, computed in the type T.
template <typename T>
std::optional<Index> nearest(const Node& node, Index sample, Index from, Index to, T scale) {
  const auto placement =
      attribute<std::string>(node, "coordinate_transformation_mode", "half_pixel");
  const auto rounding = attribute<std::string>(node, "nearest_mode", "round_prefer_floor");
  const auto at = static_cast<T>(sample);
  T x = 0;
  if (placement == "asymmetric") {
    x = at / scale;
  } else if (placement == "half_pixel" || (placement == "pytorch_half_pixel" && to > 1)) {
    x = ((at + T{0.5}) / scale) - T{0.5};
  } else if (placement == "align_corners" && to > 1) {
    x = at * static_cast<T>(from - 1) / static_cast<T>(to - 1);
  } else {
    return std::nullopt;
  }
  T whole = std::floor(x);
  const T rest = x - whole;
  if ((rounding == "ceil" && rest > 0) || (rounding == "round_prefer_floor" && rest > T{0.5}) ||
      (rounding == "round_prefer_ceil" && rest >= T{0.5})) {
    whole += 1;
  }
  return std::clamp<Index>(static_cast<Index>(whole), 0, from - 1);
}

/// The input sample for each output sample. None if float32 and double pick different samples,
/// since runtimes may then differ.
std::optional<Shape> picked_samples(const Node& node, Index from, Index to, double scale) {
  Shape picked;
  for (Index sample = 0; sample < to; ++sample) {
    const auto index = nearest(node, sample, from, to, scale);
    if (!index || index != nearest(node, sample, from, to, static_cast<float>(scale)))
      return std::nullopt;
    picked.push_back(*index);
  }
  return picked;
}

/// By how many samples the `picked` indices lead a plain repetition of each input sample.
std::optional<Index> lead_over_repeats(const Shape& picked, Index from) {
  const Index factor = std::ssize(picked) / from;
  if (factor < 2 || factor * from != std::ssize(picked)) return std::nullopt;
  const Index lead = factor - std::ranges::count(picked, 0);
  for (Index sample = 0; sample < std::ssize(picked); ++sample) {
    if (picked[sample] != std::clamp<Index>(floor_div(sample + lead, factor), 0, from - 1))
      return std::nullopt;
  }
  return lead;
}

TensorId repeated(Speller& speller, TensorId x, Index axis, Index factor) {
  std::vector<float> scales(speller.rank(x), 1);
  scales[axis] = static_cast<float>(factor);
  const auto constant = [&](std::vector<float> values) {
    const Shape count{std::ssize(values)};
    return speller.constant(float_weights(std::move(values), count), ElementType::Float32);
  };
  constexpr Index kOpsetWithOptionalRegion = 13;
  const TensorId region = speller.opset() < kOpsetWithOptionalRegion ? constant({}) : kNoTensor;
  return speller.compute({.op = "Resize",
                          .inputs = {x, region, constant(scales)},
                          .attributes = {{"mode", "nearest"},
                                         {"coordinate_transformation_mode", "asymmetric"},
                                         {"nearest_mode", "floor"}}},
                         with_size(speller.shape(x), axis, speller.size(x, axis) * factor),
                         speller.quantization(x));
}

}  // namespace

bool write_nearest_resize(Speller& speller) {
  const Node& node = speller.node();
  TensorId x = speller.input();
  const Shape output = speller.output_shape();
  const auto scales = speller.floats_of(speller.input(2)).value_or(std::vector<float>());
  const bool has_scales =
      speller.input(2) != kNoTensor && element_count(speller.shape(speller.input(2))) > 0;
  if (attribute<std::string>(node, "mode", "nearest") != "nearest" ||
      node.attributes.contains("axes") ||
      attribute<std::string>(node, "keep_aspect_ratio_policy", "stretch") != "stretch" ||
      std::ssize(output) != speller.rank(x) || (has_scales && scales.size() != output.size())) {
    return false;
  }
  // ONNX Runtime copies the input if the shape does not change, whatever the scales.
  if (output == speller.shape(x)) return false;
  bool is_plain = true;
  for (Index axis = 0; axis < speller.rank(x); ++axis) {
    const Index from = speller.size(x, axis);
    const Index to = output[axis];
    const double scale =
        has_scales ? scales[axis] : static_cast<double>(to) / static_cast<double>(from);
    if (scale == 1) continue;
    const auto picked = scale > 0 ? picked_samples(node, from, to, scale) : std::nullopt;
    if (!picked) return false;
    const auto lead = axis >= 2 ? lead_over_repeats(*picked, from) : std::nullopt;
    is_plain = is_plain && lead == 0;
    if (!lead) {
      x = speller.gather(x, *picked, axis);
      continue;
    }
    const Index early = std::max<Index>(*lead, 0);
    const Index late = std::max<Index>(-*lead, 0);
    x = speller.pad(repeated(speller, x, axis, to / from), axis, late, early, "edge");
    x = speller.slice(x, axis, early, early + to);
  }
  return !is_plain && speller.give(x);
}

}  // namespace wavefold
