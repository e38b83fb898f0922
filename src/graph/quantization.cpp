#include "graph/quantization.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/builder.h"

namespace wavefold {
namespace {

constexpr Index kOpsetWith16BitQuantization = 21;
constexpr float kPlaceholderWeightScale = 1.0F / 256;

Quantization placeholder(ElementType stored, float scale, const std::string& domain) {
  const Index middle =
      stored == ElementType::Int32 ? 0 : Index{1} << ((8 * element_bytes(stored)) - 1);
  return {.stored = stored,
          .scales = {scale},
          .zero_points = {static_cast<std::int32_t>(middle)},
          .domain = domain};
}

template <typename T>
Bytes rounded(const Weights& weights, const Quantization& grid) {
  const double highest = grid.zero_points[0] == 0 ? 1e9 : (2.0 * grid.zero_points[0]) - 1;
  const double lowest = grid.zero_points[0] == 0 ? -1e9 : 0;
  std::vector<T> stored;
  for (const float value : to_floats(weights)) {
    const double steps = std::isnan(value) ? 0 : std::round(value / grid.scales[0]);
    stored.push_back(static_cast<T>(std::clamp(steps + grid.zero_points[0], lowest, highest)));
  }
  return to_bytes(std::move(stored));
}

Weights quantized(const Tensor& tensor, const Quantization& grid) {
  const Weights real{.type = tensor.type, .shape = *tensor.shape, .data = tensor.data};
  const auto data = [real, grid] {
    if (grid.stored == ElementType::UInt8) return rounded<std::uint8_t>(real, grid);
    if (grid.stored == ElementType::UInt16) return rounded<std::uint16_t>(real, grid);
    return rounded<std::int32_t>(real, grid);
  };
  return {.type = grid.stored,
          .shape = real.shape,
          .data = data,
          .quantization = grid,
          .key = tensor.name + key_of(grid.scales)};
}

/// The grid for the node's constant input at `position`. None for a parameter such as a Clip's
/// bounds, which stays float.
std::optional<Quantization> constant_grid(const Node& node, std::size_t position,
                                          const Quantization& activations) {
  static const std::unordered_set<std::string> weighted = {
      "Conv", "ConvTranspose", "Gemm", "MatMul", "InstanceNormalization", "LayerNormalization"};
  if (position > 0 && (node.op == "Clip" || node.op == "Resize" || node.op == "Pad")) {
    return std::nullopt;
  }
  if (position == 0 || !weighted.contains(node.op)) return activations;
  if (position == 1) {
    return placeholder(ElementType::UInt8, kPlaceholderWeightScale, activations.domain);
  }
  return placeholder(ElementType::Int32, activations.scales[0] * kPlaceholderWeightScale,
                     activations.domain);
}

}  // namespace

std::optional<Quantization> quantization_of(const Graph& graph, const Node& node) {
  if (input_at(node, 0) == kNoTensor || input_at(node, 1) == kNoTensor) return std::nullopt;
  if (node.outputs.size() != 1 || node.outputs[0] == kNoTensor) return std::nullopt;
  const Tensor& input = graph.tensors[node.inputs[0]];
  const Tensor& output = graph.tensors[node.outputs[0]];
  const Tensor& scale = graph.tensors[node.inputs[1]];
  const ElementType stored = (is_quantize(node) ? output : input).type;
  const bool is_4_bit_weight = (stored == ElementType::UInt4 || stored == ElementType::Int4) &&
                               !is_quantize(node) && input.data;
  const bool is_usual =
      (is_quantize(node) ? input : output).type == ElementType::Float32 &&
      scale.type == ElementType::Float32 &&
      (is_4_bit_weight || (stored >= ElementType::UInt8 && stored <= ElementType::Int32));
  if (!is_usual || !scale.data || !input.shape || attribute<Index>(node, "block_size", 0) != 0) {
    return std::nullopt;
  }
  Quantization grid{.stored = stored,
                    .scales = to_floats({.shape = *scale.shape, .data = scale.data}),
                    .domain = node.domain};
  auto zero_points = input_at(node, 2) == kNoTensor ? Shape(grid.scales.size())
                                                    : integers_of(graph, node.inputs[2]);
  if (zero_points && zero_points->size() == 1)
    zero_points->resize(grid.scales.size(), Index{zero_points->front()});
  if (!zero_points || zero_points->size() != grid.scales.size()) return std::nullopt;
  grid.zero_points.assign(zero_points->begin(), zero_points->end());
  if (grid.scales.size() == 1) return grid;

  const Index rank = std::ssize(*input.shape);
  const auto axis = attribute<Index>(node, "axis", 1);
  if (axis < -rank || axis >= rank) return std::nullopt;
  grid.axis = floor_mod(axis, rank);
  if (grid.scales.empty() || (*input.shape)[grid.axis] != std::ssize(grid.scales))
    return std::nullopt;
  return grid;
}

void annotate_quantization(Graph& graph) {
  for (Tensor& tensor : graph.tensors) tensor.quantization.reset();
  for (const Node& node : graph.nodes) {
    if (!is_dequantize(node)) continue;
    if (auto grid = quantization_of(graph, node))
      graph.tensors[node.outputs[0]].quantization = grid;
  }
}

Graph with_placeholder_quantization(Graph graph, Precision precision) {
  const bool wide = precision == Precision::W8A16;
  const Quantization grid =
      placeholder(wide ? ElementType::UInt16 : ElementType::UInt8, wide ? 1.0F / 4096 : 1.0F / 16,
                  graph.opset < kOpsetWith16BitQuantization ? "com.microsoft" : "");
  Builder builder(graph, marked_names(graph));
  const auto is_real = [&](TensorId id) {
    return id != kNoTensor && graph.tensors[id].type == ElementType::Float32 &&
           graph.tensors[id].shape && !graph.tensors[id].quantization;
  };
  for (Node& node : std::exchange(graph.nodes, {})) {
    builder.set_layer(node.layer);
    const bool runs = !is_constant(graph, node) && !is_quantize(node) && !is_dequantize(node);
    for (std::size_t position = 0; position < node.inputs.size() && runs; ++position) {
      TensorId& id = node.inputs[position];
      if (!is_real(id)) continue;
      if (!graph.tensors[id].data) {
        id = builder.quantize(id, grid);
      } else if (const auto own = constant_grid(node, position, grid)) {
        id = builder.constant(quantized(graph.tensors[id], *own), ElementType::Float32);
      }
    }
    graph.nodes.push_back(std::move(node));
  }
  for (TensorId& id : graph.outputs) {
    if (is_real(id)) id = builder.quantize(id, grid);
  }
  remove_dead_nodes(graph);
  return graph;
}

}  // namespace wavefold
