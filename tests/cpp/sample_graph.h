// Small graphs for the tests of the planner.
#pragma once

#include "graph/builder.h"

namespace wavefold {

/// A vocoder's last stage with a sample of each op family, written as 1-D.
inline Graph sample_graph(Index length = 500) {
  constexpr Index kChannels = 32;
  Graph graph{.opset = 20};
  Builder builder(graph);
  const auto weights = [&](const Shape& shape) {
    std::vector<float> values(element_count(shape), 0.25F);
    return builder.constant(float_weights(std::move(values), shape), ElementType::Float32);
  };
  const auto add = [&](const std::string& op, std::vector<TensorId> inputs, Shape shape,
                       Attributes attributes = {}) {
    builder.set_layer(op + std::to_string(graph.nodes.size()));
    return builder.compute(
        {.op = op, .inputs = std::move(inputs), .attributes = std::move(attributes)},
        std::move(shape));
  };
  const Shape stage = {1, kChannels, 2 * length};
  TensorId x = builder.placeholder(ElementType::Float32, {1, 8, length}, std::nullopt);
  graph.inputs = {x};
  x = add("ConvTranspose", {x, weights({8, kChannels, 4}), weights({kChannels})}, stage,
          {{"strides", Shape{2}}, {"pads", Shape{1, 1}}});
  TensorId y = add("InstanceNormalization", {x, weights({kChannels}), weights({kChannels})}, stage);
  y = builder.pad(add("Mul", {y, weights({kChannels, 1})}, stage), 2, 3, 3, "reflect");
  y = add("Conv", {y, weights({kChannels, 1, 3})}, stage,
          {{"dilations", Shape{3}}, {"group", kChannels}});
  y = builder.concat({builder.slice(y, 1, 16, kChannels), builder.slice(x, 1, 0, 16)}, 1);
  y = add("MatMul", {builder.transpose(y, {0, 2, 1}), weights({kChannels, kChannels})},
          {1, 2 * length, kChannels});
  y = add("Sub",
          {builder.transpose(y, {0, 2, 1}), builder.reduce("ReduceMean", x, {2}, std::nullopt)},
          stage);
  y = add("MaxPool", {y}, {1, kChannels, length},
          {{"kernel_shape", Shape{2}}, {"strides", Shape{2}}});
  y = add("Resize", {y, kNoTensor, kNoTensor, builder.integers(stage)}, stage,
          {{"mode", "linear"}});
  y = add("Conv", {y, weights({1, kChannels, 7})}, {1, 1, 2 * length}, {{"pads", Shape{3, 3}}});
  graph.outputs = {add("Tanh", {y}, {1, 1, 2 * length})};
  return graph;
}

}  // namespace wavefold
