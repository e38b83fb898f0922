// Norms and reductions, as single ops or spelled out.
#include <algorithm>
#include <cmath>

#include "timeline/handlers.h"

namespace wavefold {
namespace {

enum class Over : std::uint8_t { Time, Channels, Other };

Over reduced_over(const Graph& graph, const Node& node, const Shape& input, Axes axes) {
  if (node.op == "GlobalAveragePool") return axes.channel == 1 ? Over::Time : Over::Other;
  bool time = false;
  bool channels = false;
  for (const Index listed : integers_operand(graph, node, 1, "axes", {}).value_or(Shape())) {
    const Index axis = positive_axis(listed, std::ssize(input));
    if (axis == 0) return Over::Other;
    time |= axis == axes.time;
    channels |= axis == axes.channel;
  }
  if (time == channels) return Over::Other;
  return time ? Over::Time : Over::Channels;
}

/// The inputs after the first, if there are `count` and each holds `size` values.
std::optional<std::vector<TensorId>> parameters_of(Tracer& tracer, const Node& node,
                                                   std::size_t count, Index size) {
  std::vector<TensorId> parameters = reads_of(node);
  parameters.erase(parameters.begin());
  if (parameters.size() != count) return std::nullopt;
  for (const TensorId id : parameters) {
    const Tensor& tensor = tracer.graph.tensors[tracer.read_tensor(id)];
    if (tensor.shape != Shape{size} || !is_float(tensor.type)) return std::nullopt;
  }
  return parameters;
}

bool keeps_shape(const Tracer& tracer, const Node& node) {
  return tracer.shape(node.inputs[0]) == tracer.shape(node.outputs[0]);
}

/// Walks down a pattern in which each tensor has no reader but the next node.
class Pattern {
 public:
  explicit Pattern(const Tracer& tracer) : tracer_(tracer) {}

  /// The node that alone reads `id`, apart from `also` and nodes that read only its shape.
  const Node* next(TensorId id, std::string_view op, const Node* also = nullptr) {
    const Node* found = nullptr;
    for (const std::int32_t reader : tracer_.links.readers[id]) {
      const Node* node = &tracer_.graph.nodes[reader];
      if (node == also || is_constant(tracer_.graph, *node)) continue;
      if (found != nullptr && found != node) return nullptr;
      found = node;
    }
    if (found == nullptr || tracer_.links.is_output[id] || !is_op(*found, op)) return nullptr;
    if (tracer_.is_left_alone(*found) || found->outputs.size() != 1 ||
        found->outputs[0] == kNoTensor || !tracer_.graph.tensors[found->outputs[0]].shape)
      return nullptr;
    take(*found);
    return found;
  }

  const Node* next(const Node* node, std::string_view op) {
    return node == nullptr ? nullptr : next(node->outputs[0], op);
  }

  void take(const Node& node) {
    nodes.push_back(static_cast<std::int32_t>(&node - tracer_.graph.nodes.data()));
  }

  std::vector<std::int32_t> nodes;

 private:
  const Tracer& tracer_;
};

const Node* square_of(const Tracer& tracer, TensorId id) {
  for (const std::int32_t reader : tracer.links.readers[id]) {
    const Node& node = tracer.graph.nodes[reader];
    if (node.inputs.size() != 2 || node.inputs[0] != id || tracer.is_left_alone(node) ||
        is_constant(tracer.graph, node))
      continue;
    if (is_op(node, "Mul") && node.inputs[1] == id) return &node;
    if (is_op(node, "Pow") && scalar_of(tracer, node.inputs[1]) == 2.0F) return &node;
  }
  return nullptr;
}

/// Merges the gain and the bias that follow a layer norm into the norm, as runtimes do when they
/// fuse it. As separate ops, each would round the values once more. Returns the pattern's last
/// tensor.
TensorId with_parameters(Tracer& tracer, TensorId normal, Pattern& pattern, AcrossChannels& norm) {
  const Shape& shape = tracer.shape(normal);
  Pattern longer = pattern;
  std::vector<TensorId> parameters;
  TensorId last = normal;
  for (const char* op : {"Mul", "Add"}) {
    const Node* node = longer.next(last, op);
    if (node == nullptr || node->inputs.size() != 2) return normal;
    const TensorId other = node->inputs[node->inputs[0] == last ? 1 : 0];
    const Tensor& tensor = tracer.graph.tensors[other];
    if (!tensor.data || tensor.shape != Shape{shape.back()}) return normal;
    parameters.push_back(other);
    last = node->outputs[0];
  }
  for (const TensorId id : parameters) norm.parameters.push_back(tracer.read_tensor(id));
  pattern.nodes = longer.nodes;
  return last;
}

/// Reads (x - mean) / sqrt(mean((x - mean)^2) + epsilon) as one norm. The native norm is faster,
/// and does not overflow in fp16 as the explicit square can.
bool read_spelled_norm(Tracer& tracer, const Node& mean, Axes axes, Over over) {
  const TensorId x = mean.inputs[0];
  const Shape& shape = tracer.shape(x);
  Pattern pattern(tracer);
  const Node* centre = pattern.next(&mean, "Sub");
  if (centre == nullptr || centre->inputs != std::vector{x, mean.outputs[0]}) return false;
  const Node* square = square_of(tracer, centre->outputs[0]);
  if (square == nullptr || square->outputs.size() != 1 || square->outputs[0] == kNoTensor)
    return false;
  pattern.take(*square);
  const Node* variance = pattern.next(square, "ReduceMean");
  const Node* add = pattern.next(variance, "Add");
  const Node* root = pattern.next(add, "Sqrt");
  const Node* divide = pattern.next(root, "Div");
  if (divide == nullptr || add->inputs.size() != 2 ||
      divide != pattern.next(centre->outputs[0], "Div", square) ||
      divide->inputs != std::vector{centre->outputs[0], root->outputs[0]}) {
    return false;
  }
  const auto epsilon =
      scalar_of(tracer, add->inputs[add->inputs[0] == variance->outputs[0] ? 1 : 0]);
  const Shape statistic = with_size(shape, over == Over::Time ? axes.time : axes.channel, 1);
  if (!epsilon || !(*epsilon > 0) || reduced_over(tracer.graph, *variance, shape, axes) != over ||
      tracer.shape(mean.outputs[0]) != statistic ||
      tracer.shape(variance->outputs[0]) != statistic ||
      tracer.shape(divide->outputs[0]) != shape) {
    return false;
  }
  Operation norm = NormalizeTime{.groups = shape[axes.channel], .epsilon = *epsilon};
  TensorId y = divide->outputs[0];
  if (over == Over::Channels) {
    AcrossChannels across{
        .op = "LayerNormalization", .attributes = {{"epsilon", *epsilon}}, .is_spelled = true};
    if (axes.channel == std::ssize(shape) - 1) y = with_parameters(tracer, y, pattern, across);
    norm = std::move(across);
  }
  tracer.compute(y, axes, std::move(norm), {tracer.read(x, axes)});
  tracer.absorb(pattern.nodes);
  return true;
}

std::optional<std::vector<float>> float32_values(const Tracer& tracer, TensorId id) {
  const auto weights = weights_of(tracer.graph, tracer.links, id);
  if (!weights || weights->type != ElementType::Float32) return std::nullopt;
  return to_floats(*weights);
}

std::optional<Affine> folded_batch_norm(const Tracer& tracer, const Node& node) {
  const auto scale = float32_values(tracer, node.inputs[1]);
  const auto bias = float32_values(tracer, node.inputs[2]);
  const auto mean = float32_values(tracer, node.inputs[3]);
  const auto variance = float32_values(tracer, node.inputs[4]);
  if (!scale || !bias || !mean || !variance) return std::nullopt;
  Affine affine;
  for (std::size_t c = 0; c < scale->size(); ++c) {
    affine.scale.push_back((*scale)[c] / std::sqrt((*variance)[c] + epsilon_of(node)));
    affine.shift.push_back((*bias)[c] - ((*mean)[c] * affine.scale.back()));
  }
  return affine;
}

NormalizeTime instance_norm(const Tracer& tracer, const Node& node, Index groups,
                            const std::vector<TensorId>& parameters) {
  auto gains = weights_of(tracer.graph, tracer.links, parameters[0]);
  return {.groups = groups,
          .epsilon = epsilon_of(node),
          .parameters = parameters,
          .quantized_gains = gains && gains->quantization ? gains : std::nullopt};
}

constexpr const char* kNotChannelFirst =
    "it takes axis 1 for the channels, but the layers around it have them on another axis";

}  // namespace

Refused read_batch_norm(Tracer& tracer, const Node& node, Axes axes) {
  if (axes.channel != 1) return kNotChannelFirst;
  if (attribute<Index>(node, "training_mode", 0) != 0)
    return "it is in training mode; export the model in eval mode";
  const auto parameters = parameters_of(tracer, node, 4, tracer.shape(node.inputs[0])[1]);
  if (!parameters || !keeps_shape(tracer, node)) return kShapesDisagree;
  const SignalId x = tracer.read(node.inputs[0], axes);
  Operation operation = AcrossChannels{node.op, node.attributes, *parameters};
  const Signal output = tracer.computed_signal(node.outputs[0], axes);
  if (output.type == ElementType::Float32 && !output.grid && !tracer.signal(x).grid) {
    if (auto affine = folded_batch_norm(tracer, node)) operation = std::move(*affine);
  }
  tracer.compute(node.outputs[0], axes, std::move(operation), {x});
  return kAccepted;
}

Refused read_instance_norm(Tracer& tracer, const Node& node, Axes axes) {
  if (axes.channel != 1) return kNotChannelFirst;
  const Index channels = tracer.shape(node.inputs[0])[1];
  const auto parameters = parameters_of(tracer, node, 2, channels);
  if (!parameters || !keeps_shape(tracer, node)) return kShapesDisagree;
  tracer.compute(node.outputs[0], axes, instance_norm(tracer, node, channels, *parameters),
                 {tracer.read(node.inputs[0], axes)});
  return kAccepted;
}

Refused read_group_norm(Tracer& tracer, const Node& node, Axes axes) {
  if (axes.channel != 1) return kNotChannelFirst;
  const Index channels = tracer.shape(node.inputs[0])[1];
  const auto groups = attribute<Index>(node, "num_groups", 0);
  if (groups < 1 || channels % groups != 0 || !keeps_shape(tracer, node)) return kShapesDisagree;
  NormalizeTime norm{.groups = groups, .epsilon = epsilon_of(node), .was_group_norm_op = true};
  // Opset 18 has a scale and a bias for each group, and opset 21 for each channel.
  if (const auto by_group = parameters_of(tracer, node, 2, groups)) {
    norm.parameters = *by_group;
    tracer.compute(node.outputs[0], axes, std::move(norm), {tracer.read(node.inputs[0], axes)});
    return kAccepted;
  }
  const auto by_channel = parameters_of(tracer, node, 2, channels);
  if (!by_channel) return kShapesDisagree;
  const Signal output = tracer.computed_signal(node.outputs[0], axes);
  if (output.grid) return "the model has no scale for the values between its norm and its gain";
  SignalId x = tracer.add_step(std::move(norm), {tracer.read(node.inputs[0], axes)}, output);
  for (const std::size_t i : {0, 1}) {
    Operand operand = Conditioning{.tensor = (*by_channel)[i], .channels = channels};
    if (auto weights = weights_of(tracer.graph, tracer.links, (*by_channel)[i])) operand = *weights;
    x = tracer.add_step(
        Elementwise{.op = i == 0 ? "Mul" : "Add", .operands = {NextInput(), operand}}, {x}, output);
  }
  tracer.write(node.outputs[0], x, axes);
  return kAccepted;
}

bool read_reshaped_group_norm(Tracer& tracer, const Node& reshape, Axes axes) {
  Pattern pattern(tracer);
  const Node* norm = pattern.next(&reshape, "InstanceNormalization");
  const Node* back = pattern.next(norm, "Reshape");
  const Shape& input = tracer.shape(reshape.inputs[0]);
  const Shape& grouped = tracer.shape(reshape.outputs[0]);
  if (back == nullptr || axes.channel != 1 || grouped.size() < 3 || grouped[0] != input[0] ||
      grouped[1] < 1 || input[1] % grouped[1] != 0 || tracer.shape(back->outputs[0]) != input ||
      norm->inputs.size() != 3 || norm->inputs[0] != reshape.outputs[0] ||
      back->inputs[0] != norm->outputs[0]) {
    return false;
  }
  const auto is_known = [&](TensorId id) {
    return id != kNoTensor && tracer.graph.tensors[id].data;
  };
  if (!is_known(norm->inputs[1]) || !is_known(norm->inputs[2])) return false;
  const auto parameters = parameters_of(tracer, *norm, 2, grouped[1]);
  if (!parameters) return false;
  tracer.compute(back->outputs[0], axes, instance_norm(tracer, *norm, grouped[1], *parameters),
                 {tracer.read(reshape.inputs[0], axes)});
  tracer.absorb(pattern.nodes);
  return true;
}

Refused read_across_channels(Tracer& tracer, const Node& node, Axes axes) {
  const Shape& input = tracer.shape(node.inputs[0]);
  const Index rank = std::ssize(input);
  const bool one_axis = node.op == "LpNormalization" ||
                        (node.op == "Softmax" && tracer.graph.opset >= kOpsetWithSoftmaxOnOneAxis);
  const Index fallback = node.op == "Softmax" && !one_axis ? 1 : -1;
  const Index axis = positive_axis(attribute(node, "axis", fallback), rank);
  if (axis != axes.channel || !(one_axis || axes.channels_last())) {
    return "it does not act on the channels of each sample";
  }
  const auto parameters = parameters_of(tracer, node, reads_of(node).size() - 1, input[axis]);
  if (!parameters || !keeps_shape(tracer, node)) return kShapesDisagree;
  tracer.compute(node.outputs[0], axes, AcrossChannels{node.op, node.attributes, *parameters},
                 {tracer.read(node.inputs[0], axes)});
  return kAccepted;
}

Refused read_reduce(Tracer& tracer, const Node& node, Axes axes) {
  const Shape& input = tracer.shape(node.inputs[0]);
  const TensorId output = node.outputs[0];
  const Over over = reduced_over(tracer.graph, node, input, axes);
  if (over == Over::Other) return "it reduces over neither time alone nor the channels alone";
  const std::string op = node.op == "GlobalAveragePool" ? "ReduceMean" : node.op;
  if (op == "ReduceL2" && over == Over::Time) return "it takes the signal's norm along time";
  if (op == "ReduceMean" && read_spelled_norm(tracer, node, axes, over)) return kAccepted;
  if (!tracer.holds_signal(node.inputs[0]) && !tracer.axes_of(output))
    return "it is neither part of a norm nor on the path between convolutions";
  if (over == Over::Channels) {
    if (tracer.shape(output) != with_size(input, axes.channel, 1))
      return "it drops the channel axis";
    tracer.compute(output, axes, AcrossChannels{.op = op}, {tracer.read(node.inputs[0], axes)});
    return kAccepted;
  }
  if (element_count(tracer.shape(output)) != input[0] * input[axes.channel]) return kShapesDisagree;
  const SignalId x = tracer.read(node.inputs[0], axes);
  Signal statistic = tracer.signal(x);
  statistic.length = 1;
  statistic.grid = tracer.rounding_after(output);
  tracer.write(output, tracer.add_step(ReduceTime{op}, {x}, statistic), axes);
  return kAccepted;
}

}  // namespace wavefold
