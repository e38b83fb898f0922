// What each node becomes in a QDQ graph, and which layer it belongs to.
#pragma once

#include "graph/graph.h"

namespace wavefold {

enum class Role : std::uint8_t {
  Stays,     ///< The node is not quantized.
  Moves,     ///< The node only copies values, so its operands and outputs share one grid.
  Computes,  ///< The node's operands and output each have their own grid.
  Mixes,     ///< A convolution or a matrix product, with constant weights.
  Norms,     ///< A norm with a constant gain, which counts as its weights.
};

inline bool has_weights(Role role) { return role == Role::Mixes || role == Role::Norms; }

/// A float graph, with each node's role and layer.
struct Roles {
  explicit Roles(Graph graph);

  /// Whether this input of a quantized node is quantized as an activation, be it computed or
  /// constant. Weights, biases and parameters such as a Clip's bounds are not.
  [[nodiscard]] bool is_operand(Index node, std::size_t position) const;
  /// Whether the tensor is float32, has a fixed shape, and has at least one element.
  [[nodiscard]] bool is_real(TensorId id) const;
  [[nodiscard]] bool is_known(TensorId id) const { return is_real(id) && graph.tensors[id].data; }
  [[nodiscard]] std::vector<float> values(TensorId constant) const;
  /// The value of a float constant that has one element. Zero for any other tensor.
  [[nodiscard]] float scalar(TensorId id) const;
  [[nodiscard]] bool begins_a_layer(Index node) const {
    return layers[layer_of_node[node]] == node;
  }

  Graph graph;
  Links links;
  std::vector<Role> of_node;
  /// For each layer, the node that has its weights.
  std::vector<Index> layers;
  std::vector<Index> layer_of_node;
  std::vector<Refusal> refusals;

 private:
  [[nodiscard]] Role role_of(const Node& node) const;
  [[nodiscard]] bool has_constant_weights(const Node& node) const;
  void find_layers();
};

/// Whether all values are integers that fit in 8 bits, like the weights that compute a mask.
bool are_small_integers(const std::vector<float>& values);

}  // namespace wavefold
