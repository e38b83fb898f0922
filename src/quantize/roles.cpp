#include "quantize/roles.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/builder.h"
#include "graph/ops.h"

namespace wavefold {
namespace {

using OpNames = std::set<std::string_view>;

// The ops for which ONNX Runtime's QNN provider takes a Q/DQ group as one quantized op.
// clang-format off
const OpNames kMoving = {
    "Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GlobalMaxPool",
    "Identity", "MaxPool", "Pad", "ReduceMax", "ReduceMin", "Reshape", "Resize", "Slice",
    "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where"};
const OpNames kComputing = {
    "Abs", "Add", "ArgMax", "ArgMin", "Atan", "AveragePool", "Clip", "Cos", "CumSum", "Div", "Elu",
    "Equal", "Erf", "Exp", "Gelu", "GlobalAveragePool", "Greater", "GreaterOrEqual", "HardSigmoid",
    "HardSwish", "LeakyRelu", "Less", "LessOrEqual", "Log", "LogSoftmax", "LpNormalization",
    "MatMul", "Max", "Min", "Mul", "Neg", "Pow", "PRelu", "Reciprocal", "ReduceMean", "ReduceSum",
    "Relu", "Sigmoid", "Sign", "Sin", "Softmax", "Softplus", "Sqrt", "Sub", "Tanh"};
// clang-format on
const OpNames kMixing = {"Conv", "ConvTranspose", "Gemm", "MatMul"};
const OpNames kNorming = {"InstanceNormalization", "LayerNormalization"};
// Ops whose inputs after the first are parameters, not operands.
const OpNames kOneOperand = {"Clip", "Pad", "Resize"};

bool is_plain_product(const Graph& graph, const Node& node) {
  const Shape& weights = *graph.tensors[node.inputs[1]].shape;
  if (node.op == "MatMul") return weights.size() == 2;
  if (node.op != "Gemm") return true;
  const TensorId bias = input_at(node, 2);
  return attribute<Index>(node, "transA", 0) == 0 && attribute(node, "alpha", 1.0F) == 1 &&
         attribute(node, "beta", 1.0F) == 1 &&
         (bias == kNoTensor ||
          graph.tensors[bias].shape == Shape{graph.tensors[node.outputs[0]].shape->back()});
}

}  // namespace

bool are_small_integers(const std::vector<float>& values) {
  return std::ranges::all_of(
      values, [](float value) { return std::abs(value) < 128 && value == std::trunc(value); });
}

Roles::Roles(Graph given) : graph(std::move(given)), links(graph) {
  for (Index index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    const bool is_float_op =
        !is_constant(graph, node) && std::ranges::any_of(reads_of(node), [&](TensorId id) {
          return is_float(graph.tensors[id].type);
        });
    of_node.push_back(is_float_op ? role_of(node) : Role::Stays);
    if (!is_float_op || of_node.back() != Role::Stays || is_op(node, "Cast")) continue;
    refusals.push_back(
        {source_layer(node.layer), "wavefold has no quantized form of this " + node.op});
  }
  find_layers();
}

bool Roles::is_real(TensorId id) const {
  if (id == kNoTensor) return false;
  const Tensor& tensor = graph.tensors[id];
  return tensor.type == ElementType::Float32 && tensor.shape && element_count(*tensor.shape) > 0;
}

std::vector<float> Roles::values(TensorId constant) const {
  return to_floats({.data = graph.tensors[constant].data});
}

float Roles::scalar(TensorId id) const {
  const bool is_scalar = is_known(id) && element_count(*graph.tensors[id].shape) == 1;
  return is_scalar ? values(id)[0] : 0;
}

bool Roles::is_operand(Index node, std::size_t position) const {
  const Node& own = graph.nodes[node];
  if (position > 0 && (has_weights(of_node[node]) || kOneOperand.contains(own.op))) return false;
  return of_node[node] != Role::Stays && is_real(input_at(own, position));
}

bool Roles::has_constant_weights(const Node& node) const {
  const auto is_finite = [&](TensorId id) {
    return is_known(id) &&
           std::ranges::all_of(values(id), [](float value) { return std::isfinite(value); });
  };
  return node.outputs.size() == 1 && is_real(node.outputs[0]) && is_finite(input_at(node, 1)) &&
         !graph.tensors[node.inputs[0]].data &&
         (input_at(node, 2) == kNoTensor || is_finite(node.inputs[2]));
}

Role Roles::role_of(const Node& node) const {
  const auto is_unfit = [&](TensorId id) {
    return id != kNoTensor && !is_real(id) &&
           (is_float(graph.tensors[id].type) || graph.tensors[id].type == ElementType::Unknown);
  };
  const auto operands =
      std::span(node.inputs)
          .first(kOneOperand.contains(node.op) ? std::min<std::size_t>(node.inputs.size(), 1)
                                               : node.inputs.size());
  const bool is_standard = node.domain.empty() || op_of(node).name == "Gelu";
  if (!is_standard || !is_real(input_at(node, first_value(node))) ||
      std::ranges::any_of(operands, is_unfit) || std::ranges::any_of(node.outputs, is_unfit)) {
    return Role::Stays;
  }
  if (kMixing.contains(node.op) && has_constant_weights(node) && is_plain_product(graph, node))
    return Role::Mixes;
  if (kNorming.contains(node.op) && has_constant_weights(node)) return Role::Norms;
  if (kMoving.contains(node.op)) return Role::Moves;
  return kComputing.contains(node.op) ? Role::Computes : Role::Stays;
}

/// A node belongs to the last layer that it depends on, or else to its first reader's layer.
void Roles::find_layers() {
  layer_of_node.assign(graph.nodes.size(), -1);
  for (Index index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    Index& layer = layer_of_node[index];
    for (const TensorId id : reads_of(node)) {
      if (links.producer[id] >= 0) layer = std::max(layer, layer_of_node[links.producer[id]]);
    }
    if (has_weights(of_node[index]) && !are_small_integers(values(node.inputs[1]))) {
      layer = std::ssize(layers);
      layers.push_back(index);
    }
  }
  for (Index index = std::ssize(graph.nodes) - 1; index >= 0; --index) {
    Index& layer = layer_of_node[index];
    for (const TensorId id : graph.nodes[index].outputs) {
      if (layer < 0 && id != kNoTensor && !links.readers[id].empty())
        layer = layer_of_node[links.readers[id][0]];
    }
    layer = std::max<Index>(layer, 0);
  }
}

}  // namespace wavefold
