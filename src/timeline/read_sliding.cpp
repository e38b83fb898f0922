// Ops that slide a kernel along time.
#include <algorithm>
#include <bit>

#include "graph/slide.h"
#include "timeline/handlers.h"

namespace wavefold {
namespace {

/// The slide along time. None unless the other spatial axis, if any, is left as it is.
std::optional<Slide> slide_of(const Tracer& tracer, const Node& node, const Shape& kernel,
                              Axes axes) {
  if (kernel.size() + 2 != tracer.shape(node.inputs[0]).size()) return std::nullopt;
  if (kernel.size() == 2) {
    const auto across = slide_along(tracer.graph, node, kernel, axes.time == 2 ? 3 : 2);
    if (!across || across->kernel != 1 || across->pad_before != 0) return std::nullopt;
  }
  return slide_along(tracer.graph, node, kernel, axes.time);
}

Refused refuse_weights(const std::optional<Weights>& weights, Index output_axis) {
  if (!weights) return "its weights are computed at run time";
  const auto& grid = weights->quantization;
  if (!grid && !is_float(weights->type)) return kShapesDisagree;
  if (grid && grid->scales.size() > 1 && grid->axis != output_axis) {
    return "its weights have a scale for each input channel, not each output channel";
  }
  return kAccepted;
}

}  // namespace

Refused refuse_fractions(const Tracer& tracer, const Node& node, Index denominator) {
  const bool is_rounded = tracer.graph.tensors[node.inputs[0]].type == ElementType::Float16 &&
                          !std::has_single_bit(static_cast<std::uint64_t>(denominator));
  return is_rounded ? Refused("as a convolution, it would need weights that fp16 cannot hold")
                    : kAccepted;
}

std::variant<Convolve, std::string> convolution_of(const Tracer& tracer, const Node& node,
                                                   Axes axes) {
  const bool transposed = node.op == "ConvTranspose";
  auto weights = weights_of(tracer.graph, tracer.links, input_at(node, 1));
  if (auto refused = refuse_weights(weights, transposed ? 1 : 0)) return *refused;
  const Shape& input = tracer.shape(node.inputs[0]);
  const Shape& output = tracer.shape(node.outputs[0]);
  const Shape filter = weights->shape;
  const auto groups = attribute<Index>(node, "group", 1);
  const Index leading = (transposed ? input : output)[1];
  if (filter.size() != input.size() || input[0] != output[0] || groups < 1 ||
      filter[0] != leading || leading % groups != 0 ||
      filter[1] * groups != (transposed ? output : input)[1]) {
    return kShapesDisagree;
  }
  const auto slide = slide_of(tracer, node, Shape(filter.begin() + 2, filter.end()), axes);
  if (!slide) return "its kernel, stride or padding is not that of a plain 1-D convolution";

  Convolve conv{
      .taps = taps_along(*slide, transposed), .groups = groups, .weights = std::move(*weights)};
  conv.weights.shape = {filter[0], filter[1], slide->kernel};
  if (transposed) conv.weights = swap_channels(conv.weights, groups, slide->kernel);
  if (input_at(node, 2) != kNoTensor) {
    conv.bias = weights_of(tracer.graph, tracer.links, node.inputs[2]);
    if (!conv.bias) return "its bias is computed at run time";
    if (conv.bias->shape != Shape{output[1]}) return kShapesDisagree;
  }
  return conv;
}

Refused read_conv(Tracer& tracer, const Node& node, Axes axes) {
  auto conv = convolution_of(tracer, node, axes);
  if (const auto* reason = std::get_if<std::string>(&conv)) return *reason;
  tracer.compute(node.outputs[0], axes, std::get<Convolve>(std::move(conv)),
                 {tracer.read(node.inputs[0], axes)});
  return kAccepted;
}

Refused read_matmul(Tracer& tracer, const Node& node, Axes axes) {
  const auto weights = weights_of(tracer.graph, tracer.links, input_at(node, 1));
  if (auto refused = refuse_weights(weights, 1)) return refused;
  const Shape& input = tracer.shape(node.inputs[0]);
  if (axes.channel + 1 != std::ssize(input) || weights->shape.size() != 2) {
    return "it does not mix the channels of each sample";
  }
  if (weights->shape[0] != input.back() ||
      tracer.shape(node.outputs[0]) != with_size(input, axes.channel, weights->shape[1])) {
    return kShapesDisagree;
  }
  tracer.compute(node.outputs[0], axes, Convolve{.weights = swap_channels(*weights, 1, 1)},
                 {tracer.read(node.inputs[0], axes)});
  return kAccepted;
}

Refused read_pool(Tracer& tracer, const Node& node, Axes /*axes*/) {
  const auto axes = sliding_axes(tracer.graph, node);
  const auto kernel = attribute<Shape>(node, "kernel_shape", {});
  const auto slide = axes ? slide_of(tracer, node, kernel, *axes) : std::nullopt;
  if (!slide || !fits(tracer.shape(node.outputs[0]), *axes))
    return "it does not pool along time alone, or runtimes disagree on its padding";
  const Shape& input = tracer.shape(node.inputs[0]);
  const Index length = tracer.shape(node.outputs[0])[axes->time];
  if (tracer.shape(node.outputs[0]) != with_size(input, axes->time, length)) return kShapesDisagree;
  Taps taps = taps_along(*slide, false);
  const Index overhang = ((length - 1) * taps.stride) + taps.last() + 1 - input[axes->time];
  const bool pads = slide->pad_before > 0 || overhang > 0;

  if (node.op == "AveragePool") {
    if (slide->pad_after > 0 && attribute<Index>(node, "count_include_pad", 0) == 0)
      taps.slack.reset();
    if ((pads && attribute<Index>(node, "count_include_pad", 0) == 0) ||
        overhang > slide->pad_after) {
      return "it divides by fewer samples at the edges";
    }
    if (auto refused = refuse_fractions(tracer, node, taps.count)) return refused;
    const SignalId x = tracer.read(node.inputs[0], *axes);
    const Weights mean =
        multiples_of(1 / static_cast<float>(taps.count), std::vector<std::uint8_t>(taps.count, 1),
                     {1, 1, taps.count}, tracer.signal(x).grid);
    tracer.compute(
        node.outputs[0], *axes,
        Convolve{.taps = taps, .groups = input[1], .weights = repeat_rows(mean, input[1])}, {x});
    return kAccepted;
  }
  if (pads && (taps.step > 1 || std::max(slide->pad_before, overhang) >= taps.count)) {
    return "wavefold has no rule for a padded MaxPool that is dilated, or pads a whole window";
  }
  SignalId x = tracer.read(node.inputs[0], *axes);
  // At another length, other windows would cover the padding.
  if (taps.stride > 1 && (pads || slide->pad_after > 0)) taps.slack.reset();
  if (pads) {
    // Every window that covers padding also covers the edge sample, so padding with that sample
    // leaves each maximum unchanged.
    Signal padded = tracer.signal(x);
    padded.length += slide->pad_before + std::max<Index>(overhang, 0);
    x = tracer.add_step(Retime{.delay = slide->pad_before, .mode = "edge"}, {x}, padded);
    taps.offset = 0;
  }
  tracer.move(node.outputs[0], *axes, MaxPool{taps}, x);
  return kAccepted;
}

}  // namespace wavefold
