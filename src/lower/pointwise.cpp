#include "lower/pointwise.h"

#include <algorithm>
#include <numbers>

#include "graph/ops.h"

namespace wavefold {
namespace {

TensorId by_channel(Builder& builder, Weights weights, Index phases, ElementType type) {
  if (weights.shape[0] == 1) {
    weights.shape = {};
  } else {
    weights = repeat_rows(weights, phases);
    weights.shape = {1, weights.shape[0], 1, 1};
  }
  return builder.constant(weights, type);
}

TensorId projected(Builder& builder, TensorId source, Convolve conv) {
  conv.weights.shape.push_back(1);
  const Shape& shape = conv.weights.shape;
  Node node{.op = "Conv",
            .inputs = {builder.reshape(source, {1, shape[1], 1, 1}),
                       builder.constant(conv.weights, ElementType::Float32)},
            .attributes = {{"kernel_shape", Shape{1, 1}}}};
  if (conv.bias) node.inputs.push_back(builder.constant(*conv.bias, ElementType::Float32));
  return builder.compute(std::move(node), {1, shape[0], 1, 1});
}

TensorId by_channel(Builder& builder, const Conditioning& vector, Index phases) {
  if (vector.batch * vector.channels == 1 && !vector.projection &&
      builder.shape(vector.tensor).size() < 2)
    return vector.tensor;
  TensorId one = vector.projection
                     ? projected(builder, vector.tensor, *vector.projection)
                     : builder.reshape(vector.tensor, {vector.batch, vector.channels, 1, 1});
  if (!vector.gains.empty()) {
    const TensorId gains =
        by_channel(builder, float_weights(vector.gains, {vector.channels}), 1, builder.type(one));
    one = builder.compute({.op = "Mul", .inputs = {one, gains}}, builder.shape(one));
  }
  return builder.concat(std::vector(vector.channels == 1 ? 1 : phases, one), 1);
}

/// The estimate for a Mul or an Add with a vector varies up to sixfold with the operands' order.
bool is_faster_swapped(const Elementwise& map) {
  if (map.operands.size() != 2) return false;
  const auto* weights = std::get_if<Weights>(&map.operands[1]);
  if (map.op == "Add") return std::holds_alternative<Conditioning>(map.operands[1]);
  return map.op == "Mul" && (std::holds_alternative<Conditioning>(map.operands[0]) ||
                             (weights != nullptr && weights->shape[0] > 1));
}

TensorId with_number(Builder& builder, const std::string& op, TensorId x, float number) {
  const TensorId operand = builder.constant(float_weights({number}, {}), builder.type(x));
  return builder.compute({.op = op, .inputs = {x, operand}}, builder.shape(x));
}

/// GELU as separate ops, in the order that runtimes recognise and fuse.
TensorId spelled_gelu(Builder& builder, TensorId x) {
  const Shape shape = builder.shape(x);
  const TensorId erf = builder.compute(
      {.op = "Erf", .inputs = {with_number(builder, "Div", x, std::numbers::sqrt2_v<float>)}},
      shape);
  const TensorId product =
      builder.compute({.op = "Mul", .inputs = {x, with_number(builder, "Add", erf, 1)}}, shape);
  return with_number(builder, "Mul", product, 0.5F);
}

/// A layer norm over the last axis as separate ops, in the order that runtimes recognise and fuse.
/// If the ops are not fused, the result loses 3 dB.
TensorId spelled_layer_norm(Builder& builder, TensorId x, const AcrossChannels& norm) {
  const Shape shape = builder.shape(x);
  const auto apply = [&](const char* op, TensorId a, TensorId b) {
    return builder.compute({.op = op, .inputs = {a, b}}, shape);
  };
  const auto parameter = [&](std::size_t i) {
    if (i < norm.parameters.size()) return norm.parameters[i];
    const std::vector<float> idle(shape.back(), i == 0 ? 1 : 0);
    return builder.constant(float_weights(idle, {shape.back()}), builder.type(x));
  };
  const TensorId centred = apply("Sub", x, builder.reduce("ReduceMean", x, {-1}, std::nullopt));
  const TensorId variance =
      builder.reduce("ReduceMean", with_number(builder, "Pow", centred, 2), {-1}, std::nullopt);
  const TensorId raised =
      with_number(builder, "Add", variance, std::get<float>(norm.attributes.at("epsilon")));
  const TensorId root = builder.compute({.op = "Sqrt", .inputs = {raised}}, builder.shape(raised));
  return apply("Add", apply("Mul", apply("Div", centred, root), parameter(0)), parameter(1));
}

/// Uses Less, since the compiler has no cost data for a Cast to Bool, nor for Greater.
TensorId as_condition(Builder& builder, TensorId zeros_and_ones) {
  return builder.less(builder.constant(float_weights({0.5F}, {}), builder.type(zeros_and_ones)),
                      zeros_and_ones);
}

TensorId with_channels_last(Builder& builder, Node node, const Signal& output) {
  const TensorId last = node.inputs[0] = builder.transpose(node.inputs[0], kChannelsLast);
  return builder.transpose(builder.compute(std::move(node), builder.shape(last), output.grid),
                           kChannelsFirst);
}

}  // namespace

TensorId map_elements(Builder& builder, const Elementwise& map, const std::vector<Folded>& inputs,
                      const Signal& output) {
  if (map.op == "Gelu" && map.domain.empty() && builder.opset() < kOpsetWithGelu) {
    return spelled_gelu(builder, inputs[0].tensor);
  }
  const Layout& layout = inputs[0].layout;
  Node node{.op = map.op, .domain = map.domain, .attributes = map.attributes};
  auto next = inputs.begin();
  for (const Operand& operand : map.operands) {
    if (const auto* weights = std::get_if<Weights>(&operand)) {
      node.inputs.push_back(by_channel(builder, *weights, layout.phases, output.type));
    } else if (const auto* vector = std::get_if<Conditioning>(&operand)) {
      node.inputs.push_back(by_channel(builder, *vector, layout.phases));
    } else {
      node.inputs.push_back(std::holds_alternative<Absent>(operand) ? kNoTensor : (next++)->tensor);
    }
  }
  if (map.op == "Where") node.inputs[0] = as_condition(builder, node.inputs[0]);
  if (op_named(map.op).has(kStopsTransposes))
    return with_channels_last(builder, std::move(node), output);
  if (is_faster_swapped(map)) std::ranges::reverse(node.inputs);
  return builder.compute(std::move(node), layout.shape(output.batch, output.channels), output.grid);
}

TensorId scale_and_shift(Builder& builder, const Affine& affine, const Folded& x) {
  const Index channels = std::ssize(affine.scale);
  if (std::ranges::count(affine.scale, affine.scale[0]) == channels &&
      std::ranges::count(affine.shift, affine.shift[0]) == channels) {
    const TensorId scaled =
        affine.scale[0] == 1 ? x.tensor : with_number(builder, "Mul", x.tensor, affine.scale[0]);
    return affine.shift[0] == 0 ? scaled : with_number(builder, "Add", scaled, affine.shift[0]);
  }
  // The compiler runs a depthwise 1x1 convolution ten times faster than a Mul by the same constant.
  const auto constant = [&](const std::vector<float>& values, const Shape& shape) {
    return builder.constant(repeat_rows(float_weights(values, shape), x.layout.phases),
                            ElementType::Float32);
  };
  return builder.compute(
      {.op = "Conv",
       .inputs = {x.tensor, constant(affine.scale, {channels, 1, 1, 1}),
                  constant(affine.shift, {channels})},
       .attributes = {{"kernel_shape", Shape{1, 1}}, {"group", channels * x.layout.phases}}},
      builder.shape(x.tensor));
}

TensorId select_channels(Builder& builder, const SelectChannels& select, const Folded& x) {
  const Index channels = builder.size(x.tensor, 1) / x.layout.phases;
  std::vector<TensorId> parts;
  for (Index phase = 0; phase < x.layout.phases; ++phase) {
    const Index begin = (phase * channels) + select.channels.front();
    parts.push_back(builder.slice(x.tensor, 1, begin, begin + std::ssize(select.channels)));
  }
  return builder.concat(parts, 1);
}

TensorId join_channels(Builder& builder, const std::vector<Folded>& inputs, const Signal& output) {
  const Index phases = inputs[0].layout.phases;
  std::vector<TensorId> parts;
  for (Index phase = 0; phase < phases; ++phase) {
    for (const Folded& x : inputs) {
      const Index channels = builder.size(x.tensor, 1) / phases;
      parts.push_back(builder.slice(x.tensor, 1, phase * channels, (phase + 1) * channels));
    }
  }
  return builder.concat(parts, 1, output.grid);
}

TensorId across_channels(Builder& builder, const AcrossChannels& across, TensorId x,
                         const Signal& output) {
  if (across.op.starts_with("Reduce")) return builder.reduce(across.op, x, {1}, output.grid);
  if (across.is_spelled && builder.opset() < kOpsetWithLayerNorm) {
    return builder.transpose(
        spelled_layer_norm(builder, builder.transpose(x, kChannelsLast), across), kChannelsFirst);
  }
  Node node{.op = across.op, .inputs = {x}, .attributes = across.attributes};
  node.inputs.insert(node.inputs.end(), across.parameters.begin(), across.parameters.end());
  if (across.op == "BatchNormalization")
    return builder.compute(std::move(node), builder.shape(x), output.grid);
  if (across.op == "LayerNormalization" && across.parameters.empty()) {
    node.inputs.push_back(builder.constant(
        float_weights(std::vector<float>(output.channels, 1), {output.channels}), output.type));
  }
  node.attributes["axis"] = Index{3};
  return with_channels_last(builder, std::move(node), output);
}

}  // namespace wavefold
