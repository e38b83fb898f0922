// Upsampling by a whole factor.
#include <algorithm>
#include <bit>

#include "timeline/handlers.h"

namespace wavefold {
namespace {

constexpr Index kLargestLinearFactor = 32;
constexpr Index kLargestNearestFactor = 1024;
// Runtimes compute each output's position in float32. Beyond this length the rounding error shows
// in the result, unless the factor is a power of two.
constexpr Index kLongestRoundedInput = 256;
constexpr Index kLongestExactlyPlacedOutput = Index{1} << 22;

/// A fractional scale can give a whole multiple of the length, yet sample at other positions than
/// the whole factor would.
bool scales_are_whole(const Tracer& tracer, const Node& node, Index factor) {
  if (input_at(node, 2) == kNoTensor || element_count(tracer.shape(node.inputs[2])) == 0)
    return true;
  const auto scales = weights_of(tracer.graph, tracer.links, node.inputs[2]);
  return scales && std::ranges::all_of(to_floats(*scales), [&](float scale) {
           return scale == 1 || scale == static_cast<float>(factor);
         });
}

/// A triangular kernel over the input with each edge sample repeated once.
Convolve interpolation(const Signal& input, Index factor, bool centred) {
  // Output t lies at (2t + lag) / (2 factor) in the input.
  const Index lag = centred ? 1 - factor : 0;
  const Index first = floor_div(lag - (2 * factor), 2) + 1;
  std::vector<std::uint8_t> heights;
  for (Index j = first; std::abs(lag - (2 * j)) < 2 * factor; ++j) {
    heights.push_back(static_cast<std::uint8_t>((2 * factor) - std::abs(lag - (2 * j))));
  }
  const Index count = std::ssize(heights);
  const Weights kernel =
      multiples_of(0.5F / static_cast<float>(factor), heights, {1, 1, count}, input.grid);
  return {.taps = {.count = count, .upsample = factor, .offset = first + factor},
          .groups = input.channels,
          .weights = repeat_rows(kernel, input.channels)};
}

}  // namespace

Refused read_resize(Tracer& tracer, const Node& node, Axes axes) {
  const Shape& input = tracer.shape(node.inputs[0]);
  const Shape& output = tracer.shape(node.outputs[0]);
  const Index length = input[axes.time];
  const Index factor = output.size() == input.size() ? output[axes.time] / length : 0;
  if (factor < 2 || output != with_size(input, axes.time, factor * length) ||
      !scales_are_whole(tracer, node, factor)) {
    return "it does not upsample time by a whole factor";
  }
  const auto mode = attribute<std::string>(node, "mode", "nearest");
  const auto placement =
      attribute<std::string>(node, "coordinate_transformation_mode", "half_pixel");
  const bool centred = placement == "half_pixel" || placement == "pytorch_half_pixel";
  if ((!centred && placement != "asymmetric") || attribute<Index>(node, "antialias", 0) != 0 ||
      attribute<std::string>(node, "keep_aspect_ratio_policy", "stretch") != "stretch") {
    return "it places its samples by " + placement + ", which does not repeat along time";
  }
  const auto rounding = attribute<std::string>(node, "nearest_mode", "round_prefer_floor");
  if (mode == "nearest" && (centred ? rounding.starts_with("round") : rounding == "floor") &&
      factor <= kLargestNearestFactor && factor * length <= kLongestExactlyPlacedOutput) {
    tracer.move(node.outputs[0], axes, Upsample{factor}, tracer.read(node.inputs[0], axes));
    return kAccepted;
  }
  if (mode != "linear" || factor > kLargestLinearFactor) {
    return "wavefold has no rule for this " + mode + " Resize by " + std::to_string(factor);
  }
  if (!std::has_single_bit(static_cast<std::uint64_t>(factor)) && length > kLongestRoundedInput) {
    return "the runtime rounds its sample positions at this length, and a fixed kernel would not";
  }
  if (auto refused = refuse_fractions(tracer, node, factor)) return refused;
  const SignalId x = tracer.read(node.inputs[0], axes);
  Signal padded = tracer.signal(x);
  padded.length += 2;
  tracer.compute(node.outputs[0], axes, interpolation(padded, factor, centred),
                 {tracer.add_step(Retime{.delay = 1, .mode = "edge"}, {x}, padded)});
  return kAccepted;
}

}  // namespace wavefold
