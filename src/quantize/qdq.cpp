#include "quantize/qdq.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/builder.h"
#include "htp/remedies.h"
#include "htp/sums.h"
#include "quantize/stored.h"

namespace wavefold {
namespace {

class QdqWriter {
 public:
  QdqWriter(const Roles& roles, const Calibration& calibration, const std::vector<Bits>& layers,
            std::int32_t architecture, BiasesFor biases)
      : roles_(roles),
        calibration_(calibration),
        grids_(calibration.grids),
        layers_(layers),
        architecture_(architecture),
        biases_(biases),
        in_halves_(architecture < kFirstWith16BitWeights),
        graph_(roles.graph),
        builder_(graph_, marked_names(graph_)),
        current_(graph_.tensors.size()) {
    std::iota(current_.begin(), current_.end(), 0);
  }

  Graph write() && {
    graph_.nodes.clear();
    for (Index index = 0; index < std::ssize(roles_.graph.nodes); ++index) write(index);
    for (TensorId id = 0; id < std::ssize(current_); ++id) {
      if (roles_.links.is_output[id])
        std::swap(graph_.tensors[id].name, graph_.tensors[current_[id]].name);
    }
    for (TensorId& id : graph_.outputs) id = current_[id];
    remove_dead_nodes(graph_);
    return std::move(graph_);
  }

 private:
  [[nodiscard]] Bits bits_of(Index node) const {
    return roles_.of_node[node] == Role::Stays ? Bits() : layers_[roles_.layer_of_node[node]];
  }

  [[nodiscard]] bool is_halved(Index node) const {
    return !takes_16_bit_weights(roles_.graph, roles_.graph.nodes[node], architecture_) &&
           bits_of(node).weights == 16 && roles_.begins_a_layer(node);
  }

  /// The chip applies a Relu for free, by clamping a convolution's output to the Relu's grid.
  [[nodiscard]] bool is_clamped_for_free(TensorId id) const {
    const std::int32_t writer = roles_.links.producer[id];
    const auto& readers = roles_.links.readers[id];
    if (writer < 0 || roles_.of_node[writer] != Role::Mixes || is_halved(writer) ||
        readers.size() != 1 || roles_.links.is_output[id]) {
      return false;
    }
    const Node& reader = roles_.graph.nodes[readers[0]];
    const Index bits = bits_of(readers[0]).activations;
    return is_op(reader, "Relu") && bits > 0 &&
           grids_.of(reader.outputs[0], bits).zero_points[0] == 0;
  }

  TensorId rounded(TensorId x, const Quantization& grid) {
    return builder_.quantization(x) == grid ? x : builder_.quantize(x, grid);
  }

  [[nodiscard]] Quantization operand_grid(Index index, TensorId id, Index bits) const {
    if (!graph_.tensors[id].data) return grids_.of(id, bits);
    if (roles_.of_node[index] == Role::Moves)
      return grids_.of(roles_.graph.nodes[index].outputs[0], bits);
    ValueRange own;
    own.add(roles_.values(id));
    return grid_over(own, bits, graph_.opset, architecture_);
  }

  TensorId operand(Index index, std::size_t position, Index bits) {
    const Node& node = roles_.graph.nodes[index];
    const TensorId id = node.inputs[position];
    if (is_clamped_for_free(id)) return id;
    // A MatMul's second operand is made signed, because ONNX Runtime would requantize an unsigned
    // 16-bit operand to 8 bits, over a range that includes the headroom.
    const bool stands_for_weights = is_op(node, "MatMul") && position == 1 && bits == 16;
    Quantization grid = operand_grid(index, id, stands_for_weights && in_halves_ ? 8 : bits);
    if (stands_for_weights && !in_halves_) grid = as_signed(std::move(grid));
    return graph_.tensors[id].data
               ? builder_.constant(on_grid(roles_, id, grid), ElementType::Float32)
               : rounded(current_[id], grid);
  }

  /// Whether the chip rounds this node's sums down. A depthwise convolution of one tap is exempt,
  /// because it runs as a multiplication, which the chip rounds well. A convolution that computes a
  /// mask is exempt, because its sums have no low bits to lose.
  [[nodiscard]] bool is_rounded_down(Index index) const {
    const Node& node = roles_.graph.nodes[index];
    const Shape& weights = *graph_.tensors[node.inputs[1]].shape;
    const bool is_product =
        attribute<Index>(node, "group", 1) > 1 && element_count(weights) == weights[0];
    return roles_.of_node[index] == Role::Mixes && roles_.begins_a_layer(index) &&
           bits_of(index).activations == 16 && !is_product;
  }

  [[nodiscard]] Quantization grid_of_sums(Index index) const {
    const TensorId id = roles_.graph.nodes[index].outputs[0];
    const Node* relu =
        is_clamped_for_free(id) ? &roles_.graph.nodes[roles_.links.readers[id][0]] : nullptr;
    return grids_.of(relu != nullptr ? relu->outputs[0] : id, 16);
  }

  /// Sets the node's weights and its `bias`, which is empty for no bias. On return, `bias` holds
  /// the remainder that the chip cannot add.
  void set_weights(Index index, Node& node, const Weights& weights, std::vector<float>& bias) {
    node.inputs[1] = builder_.constant(weights, ElementType::Float32);
    if (bits_of(index).activations == 0) return;
    const bool offsets =
        biases_ == BiasesFor::Chip && node.op != "MatMul" && is_rounded_down(index);
    if (offsets) bias.resize(builder_.size(node.outputs[0], 1));
    if (bias.empty()) return;
    Quantization grid = grid_of_bias(*builder_.quantization(node.inputs[0]), weights);
    const Quantization output = grid_of_sums(index);
    const double zero = static_cast<double>(output.scales[0]) * output.zero_points[0];
    std::vector<double> steps;
    steps.reserve(bias.size());
    for (float& value : bias) {
      const double scale = grid.scales[steps.size() % grid.scales.size()];
      const OffsettingBias own =
          offsets ? offsetting_bias(value / scale, zero / scale, 8 * element_bytes(weights.type),
                                    architecture_)
                  : OffsettingBias{.stored = value / scale};
      steps.push_back(own.stored);
      value = static_cast<float>(own.missing * scale);
    }
    const TensorId given = input_at(roles_.graph.nodes[index], 2);
    Shape shape = given == kNoTensor ? Shape{std::ssize(bias)} : builder_.shape(given);
    node.inputs.resize(3);
    node.inputs[2] = builder_.constant(stored_bias(steps, std::move(shape), std::move(grid)),
                                       ElementType::Float32);
  }

  /// Sets the node's quantized weights and bias, and returns the bias that the chip cannot add.
  std::vector<float> set_own_weights(Index index, Node& node) {
    const bool is_wide =
        bits_of(index).weights == 16 && roles_.begins_a_layer(index) && !is_halved(index);
    const TensorId given = input_at(roles_.graph.nodes[index], 2);
    std::vector<float> bias = given == kNoTensor ? std::vector<float>() : roles_.values(given);
    Weights weights = is_wide ? in_16_bits(roles_, grids_, index) : calibration_.rounded.at(index);
    if (bits_of(index).activations == 16 && picks_channels(roles_, index)) {
      node.inputs[0] = builder_.concat(std::vector(kWeightsThatCopy.size(), node.inputs[0]), 1);
      weights = exactly_picking(roles_, index);
    }
    set_weights(index, node, weights, bias);
    return bias;
  }

  /// Adds the result of the weights' lower half to `upper`. Both results are quantized to the grid
  /// of their sum, so that the Add needs no rounding.
  TensorId with_lower_half(Index index, Node node, TensorId upper, std::vector<float> bias) {
    const auto grid = builder_.quantization(upper);
    set_weights(index, node, lower_half(roles_, grids_, index, calibration_.rounded.at(index)),
                bias);
    node.origin = -1;
    const TensorId lower = builder_.compute(std::move(node), builder_.shape(upper), grid);
    return builder_.compute({.op = "Add", .inputs = {upper, lower}}, builder_.shape(upper), grid);
  }

  void write(Index index) {
    Node node = roles_.graph.nodes[index];
    const Bits bits = bits_of(index);
    builder_.set_layer(node.layer);
    for (std::size_t position = 0; position < node.inputs.size(); ++position) {
      TensorId& id = node.inputs[position];
      if (bits.activations > 0 && roles_.is_operand(index, position)) {
        id = operand(index, position, bits.activations);
      } else if (id != kNoTensor) {
        id = current_[id];
      }
    }
    for (TensorId& id : node.captures) id = current_[id];
    std::vector<float> bias_left;
    if (bits.weights > 0 && has_weights(roles_.of_node[index]))
      bias_left = set_own_weights(index, node);
    graph_.nodes.push_back(node);
    if (bits.activations == 0) return;
    for (const TensorId id : node.outputs) {
      if (!roles_.is_real(id) || is_clamped_for_free(id)) continue;
      const auto demanded = grids_.demanded_by(node, bits.activations);
      current_[id] = rounded(id, demanded.value_or(grids_.of(id, bits.activations)));
      if (is_halved(index)) current_[id] = with_lower_half(index, node, current_[id], bias_left);
    }
  }

  const Roles& roles_;
  const Calibration& calibration_;
  const Grids& grids_;
  const std::vector<Bits>& layers_;
  std::int32_t architecture_;
  BiasesFor biases_;
  bool in_halves_;
  Graph graph_;
  Builder builder_;
  std::vector<TensorId> current_;  ///< By tensor: the quantized form, which its readers use.
};

}  // namespace

bool takes_16_bit_weights(const Graph& graph, const Node& node, std::int32_t architecture) {
  return is_op(node, "InstanceNormalization") ||
         (architecture >= kFirstWith16BitWeights && !spoils_16_bit_weights(graph, node));
}

Graph write_qdq(const Roles& roles, const Calibration& calibration, const std::vector<Bits>& layers,
                std::int32_t architecture, BiasesFor biases) {
  return QdqWriter(roles, calibration, layers, architecture, biases).write();
}

}  // namespace wavefold
