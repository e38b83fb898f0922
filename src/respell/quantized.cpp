// Ops whose weights are stored as integers.
#include <algorithm>

#include "graph/ops.h"
#include "respell/rows.h"

namespace wavefold {
namespace {

/// The grid of a QLinearConv's operand, whose scale and zero point are inputs `at` and `at + 1`.
std::optional<Quantization> grid_at(const Graph& graph, const Node& node, std::size_t at) {
  if (input_at(node, at) == kNoTensor || input_at(node, at + 1) == kNoTensor) return std::nullopt;
  const Tensor& scale = graph.tensors[node.inputs[at]];
  const ElementType stored = graph.tensors[node.inputs[at + 1]].type;
  auto zero_points = integers_of(graph, node.inputs[at + 1]);
  if (!scale.data || scale.type != ElementType::Float32 || !zero_points || zero_points->empty() ||
      element_bytes(stored) != 1) {
    return std::nullopt;
  }
  Quantization grid{.stored = stored, .scales = to_floats({.data = scale.data})};
  // Before this opset only ONNX Runtime's own DequantizeLinear takes a scale for each channel.
  constexpr Index kOpsetWithAxis = 13;
  if (grid.scales.size() > 1 && graph.opset < kOpsetWithAxis) grid.domain = "com.microsoft";
  zero_points->resize(grid.scales.size(), Index{zero_points->front()});
  grid.zero_points.assign(zero_points->begin(), zero_points->end());
  return grid;
}

}  // namespace

/// The weights and scales must be constants whose types and sizes agree.
bool write_qlinear_conv_as_qdq(Speller& speller) {
  const Node& node = speller.node();
  constexpr std::size_t kWeights = 3;
  constexpr std::size_t kOutputScale = 6;
  constexpr std::size_t kBias = 8;
  const Graph& graph = speller.graph();
  const auto input = grid_at(graph, node, 1);
  const auto kernel = grid_at(graph, node, kWeights + 1);
  const auto output = grid_at(graph, node, kOutputScale);
  const auto stored = [&](std::size_t at, const Quantization& grid) -> std::optional<Weights> {
    const TensorId id = input_at(node, at);
    if (id == kNoTensor || !graph.tensors[id].data || graph.tensors[id].type != grid.stored)
      return std::nullopt;
    const Shape& shape = *graph.tensors[id].shape;
    if (shape.empty() || (grid.scales.size() != 1 && std::ssize(grid.scales) != shape[0]))
      return std::nullopt;
    return Weights{grid.stored, shape, graph.tensors[id].data, grid, "#" + std::to_string(id)};
  };
  if (!input || !kernel || !output || input->scales.size() != 1 || output->scales.size() != 1 ||
      node.outputs.size() != 1 || !graph.tensors[node.inputs[0]].shape ||
      !graph.tensors[node.outputs[0]].shape) {
    return false;
  }
  Quantization sums{.stored = ElementType::Int32,
                    .scales = kernel->scales,
                    .zero_points = std::vector<std::int32_t>(kernel->scales.size()),
                    .domain = kernel->domain};
  for (float& scale : sums.scales) scale *= input->scales[0];
  const auto weights = stored(kWeights, *kernel);
  const auto bias = stored(kBias, sums);
  if (!weights || (!bias && input_at(node, kBias) != kNoTensor)) return false;

  constexpr ElementType kReal = ElementType::Float32;
  Node conv{.op = "Conv",
            .inputs = {speller.convert("DequantizeLinear", node.inputs[0], *input, kReal),
                       speller.constant(*weights, kReal)},
            .attributes = node.attributes};
  if (bias) conv.inputs.push_back(speller.constant(*bias, kReal));
  const TensorId sum = speller.compute(std::move(conv), speller.output_shape());
  return speller.give(speller.convert("QuantizeLinear", sum, *output, output->stored));
}

/// The provider takes quantized weights only together with a quantized input and output.
bool write_with_float_weights(Speller& speller) {
  const Node& node = speller.node();
  const auto is_rounded = [&](TensorId id) {
    return speller.quantization(id) && !weights_of(speller.source, speller.links, id);
  };
  const auto is_signal = [&](TensorId id) {
    return !weights_of(speller.source, speller.links, id);
  };
  const std::vector<TensorId> reads = reads_of(node);
  if (is_quantize(node) || is_dequantize(node) || std::ranges::any_of(reads, is_rounded) ||
      std::ranges::none_of(reads, is_signal) || speller.precision != Precision::Float16 ||
      op_of(node).family == Family::Recurrent ||
      (op_of(node).family == Family::Unknown && node.op != "Gemm" && node.op != "Gather")) {
    return false;
  }
  Node plain{.op = node.op, .inputs = node.inputs, .attributes = node.attributes};
  for (TensorId& id : plain.inputs) {
    if (id == kNoTensor || !speller.quantization(id)) continue;
    const Weights stored = weights_of(speller.source, speller.links, id).value();
    speller.cover(speller.source.nodes[speller.links.producer[id]]);
    const auto data = [stored] { return to_bytes(to_floats(stored)); };
    id = speller.constant({.shape = stored.shape, .data = data, .key = "real" + stored.key},
                          ElementType::Float32);
  }
  if (plain.inputs == node.inputs) return false;
  return speller.give_all(std::move(plain));
}

}  // namespace wavefold
