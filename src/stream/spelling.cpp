#include "stream/spelling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "lower/group_norm.h"

namespace wavefold {
namespace {

const Shape kTimeAxes = {2, 3};

/// The same convolution, with its taps listed from the other end.
Convolve reversed(Convolve conv) {
  const Shape shape = conv.weights.shape;
  const Index row_size = shape[1] * shape[2];
  const auto pattern = [=](Index) {
    std::vector<Index> elements(row_size);
    std::iota(elements.begin(), elements.end(), 0);
    for (auto taps = elements.begin(); taps != elements.end(); taps += shape[2])
      std::reverse(taps, taps + shape[2]);
    return elements;
  };
  conv.weights = rearrange(conv.weights, {.shape = shape,
                                          .key = "reversed",
                                          .start = [=](Index row) { return row * row_size; },
                                          .channel = std::identity(),
                                          .rows_per_pattern = shape[0],
                                          .pattern = pattern});
  conv.taps.offset += conv.taps.step * (conv.taps.count - 1);
  conv.taps.step = -conv.taps.step;
  return conv;
}

/// The weights in ConvTranspose's layout, with the output channels and their scales on axis 1.
Weights transposed_weights(const Convolve& conv) {
  Weights plain = conv.weights;
  auto grid = std::exchange(plain.quantization, std::nullopt);
  Weights swapped = swap_channels(plain, conv.groups, conv.taps.count);
  if (grid && grid->scales.size() > 1) {
    grid->axis = 1;
    grid->scales.resize(swapped.shape[1]);
    grid->zero_points.resize(swapped.shape[1]);
  }
  swapped.quantization = std::move(grid);
  return swapped;
}

/// Expands [N, groups, 1, 1] to a value for each channel.
TensorId by_channel(Builder& builder, TensorId of_groups, Index channels) {
  const Index copies = channels / builder.size(of_groups, 1);
  return builder.reshape(builder.concat(std::vector(copies, of_groups), 2),
                         {builder.size(of_groups, 0), channels, 1, 1});
}

}  // namespace

Span conv_input(const Taps& taps, Span outputs) {
  Span read = samples_read(taps, outputs);
  // A ConvTranspose cannot begin with outputs that lie ahead of its first input.
  if (taps.upsample > 1)
    read.begin = std::min(read.begin, floor_div(outputs.begin + taps.last(), taps.upsample));
  return read;
}

TensorId spell_conv(Builder& builder, Convolve conv, TensorId x, Span outputs,
                    const std::optional<Quantization>& grid) {
  const bool is_transposed = conv.across ? conv.across->is_transposed : conv.taps.upsample > 1;
  if ((conv.taps.step < 0) != is_transposed) conv = reversed(std::move(conv));
  const Taps& taps = conv.taps;
  const AcrossBins plane = conv.across.value_or(AcrossBins{.channels = conv.weights.shape[0]});
  const Slide& across = plane.slide;
  Weights weights = is_transposed && !conv.across ? transposed_weights(conv) : conv.weights;
  weights.shape = {weights.shape[0], weights.shape[1], across.kernel, taps.count};
  const ElementType type = builder.type(x);
  Node node{.op = is_transposed ? "ConvTranspose" : "Conv",
            .inputs = {x, builder.constant(weights, type)},
            .attributes = {{"kernel_shape", Shape{across.kernel, taps.count}},
                           {"dilations", Shape{across.dilation, std::abs(taps.step)}},
                           {"strides", Shape{across.stride, taps.stride * taps.upsample}},
                           {"group", conv.groups}}};
  if (conv.bias) node.inputs.push_back(builder.constant(*conv.bias, type));
  if (is_transposed) {
    const Span input = conv_input(taps, outputs);
    const Index before = outputs.begin + taps.last() - (input.begin * taps.upsample);
    const Index after = ((input.end - 1) * taps.upsample) - taps.first() + 1 - outputs.end;
    const Index above = ((builder.size(x, 2) - 1) * across.stride) + across.extent() -
                        across.pad_before - plane.bins;
    node.attributes["pads"] =
        Shape{across.pad_before, before, std::max<Index>(above, 0), std::max<Index>(after, 0)};
    if (std::min(above, after) < 0)
      node.attributes["output_padding"] =
          Shape{std::max<Index>(-above, 0), std::max<Index>(-after, 0)};
  } else if (across.pad_before + across.pad_after > 0) {
    node.attributes["pads"] = Shape{across.pad_before, 0, across.pad_after, 0};
  }
  return builder.compute(std::move(node),
                         {builder.size(x, 0), plane.channels, plane.bins, outputs.size()}, grid);
}

TensorId interleaved(Builder& builder, TensorId x, Index times) {
  if (times == 1) return x;
  const Shape shape = builder.shape(x);
  const Index channels = shape[1] / times;
  const TensorId blocks = builder.reshape(x, {shape[0], times, channels, shape[3]});
  return builder.reshape(builder.transpose(blocks, {0, 2, 3, 1}),
                         {shape[0], channels, 1, shape[3] * times});
}

TensorId binary(Builder& builder, const std::string& op, TensorId a, TensorId b,
                const std::optional<Quantization>& grid) {
  Shape shape = builder.shape(a);
  std::ranges::transform(shape, builder.shape(b), shape.begin(), std::ranges::max);
  return builder.compute({.op = op, .inputs = {a, b}}, shape, grid);
}

TensorId masked_norm(Builder& builder, const NormalizeTime& norm, TensorId x, TensorId masked,
                     TensorId mask) {
  const Shape shape = builder.shape(x);
  const auto filled = [&](float value, const Shape& size) {
    return builder.constant(float_weights(std::vector(element_count(size), value), size),
                            builder.type(x));
  };
  const TensorId share = builder.reduce("ReduceMean", mask, kTimeAxes, std::nullopt);
  const TensorId root = builder.compute({.op = "Sqrt", .inputs = {share}}, {1, 1, 1, 1});
  TensorId mean = builder.reduce("ReduceMean", masked, kTimeAxes, std::nullopt);
  if (norm.groups < shape[1]) {
    mean = builder.reduce("ReduceMean", by_group(builder, mean, norm.groups), {2}, std::nullopt);
    mean = by_channel(builder, mean, shape[1]);
  }
  // Scaled by 1 / root, the masked signal has the true variance over the whole length. So the
  // native norm works, with the same epsilon, and nothing is squared in fp16.
  const TensorId louder =
      binary(builder, "Mul", mask, binary(builder, "Div", filled(1, {1, 1, 1, 1}), root));
  const TensorId centred = binary(builder, "Sub", x, binary(builder, "Div", mean, share));
  const TensorId grouped = by_group(builder, binary(builder, "Mul", centred, louder), norm.groups);
  const TensorId normal =
      builder.compute({.op = "InstanceNormalization",
                       .inputs = {grouped, filled(1, {norm.groups}), filled(0, {norm.groups})},
                       .attributes = {{"epsilon", norm.epsilon}}},
                      builder.shape(grouped));
  const TensorId y = builder.reshape(normal, shape);
  if (norm.parameters.empty()) return binary(builder, "Mul", y, root);
  const auto parameter = [&](std::size_t i) {
    return by_channel(builder, builder.reshape(norm.parameters[i], {1, norm.groups, 1, 1}),
                      shape[1]);
  };
  const TensorId gain = binary(builder, "Mul", parameter(0), root);
  return binary(builder, "Add", binary(builder, "Mul", y, gain), parameter(1));
}

std::vector<Weights> resting_recurrence(const Builder& builder, const Recur& recur) {
  const Shape shape = builder.shape(recur.parameters[0]);
  const Index rows = shape[1];
  const Index hidden = builder.size(recur.parameters[1], 2);
  std::vector<float> biases = recur.parameters.size() > 2 ? builder.values(recur.parameters[2])
                                                          : std::vector<float>(2 * rows);
  // In RNN, GRU and LSTM, the last gate computes the candidate state. That gate's bias moves to the
  // mask channel's weights.
  std::vector<float> moved(rows);
  for (Index row = rows - hidden; row < rows; ++row) {
    float share = 1;
    if (attribute<Index>({.attributes = recur.attributes}, "linear_before_reset", 0) != 0)
      share = 1 / (1 + std::exp(-biases[row - hidden] - biases[rows + row - hidden]));
    moved[row] = biases[row] + (share * biases[rows + row]);
    biases[row] -= moved[row];
  }
  const std::vector<float> given = builder.values(recur.parameters[0]);
  std::vector<float> widened;
  for (Index row = 0; row < rows; ++row) {
    widened.insert(widened.end(), given.begin() + (row * shape[2]),
                   given.begin() + ((row + 1) * shape[2]));
    widened.push_back(moved[row]);
  }
  return {float_weights(std::move(widened), {1, rows, shape[2] + 1}),
          float_weights(builder.values(recur.parameters[1]), {1, rows, hidden}),
          float_weights(std::move(biases), {1, 2 * rows})};
}

}  // namespace wavefold
