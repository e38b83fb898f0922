#include "quantize/keys.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/builder.h"
#include "graph/operands.h"
#include "padded/scores.h"
#include "quantize/observer.h"
#include "quantize/roles.h"

namespace wavefold {
namespace {

/// A MatMul of queries and keys, which only a Softmax along the keys reads.
struct KeyProduct {
  float factor = 1;  ///< From the product's output to the Softmax.
  float peak = 0;
  float centred_peak = 0;

  void observe(std::span<const float> scores, Index keys) {
    for (Index start = 0; start < std::ssize(scores); start += keys) {
      const auto row = scores.subspan(start, keys);
      const float mean = std::reduce(row.begin(), row.end()) / static_cast<float>(keys);
      const auto [low, high] = std::ranges::minmax(row);
      peak = std::max({peak, -low, high});
      centred_peak = std::max({centred_peak, mean - low, high - mean});
    }
  }

  [[nodiscard]] bool gains_from_centring(Precision precision) const {
    // The largest score at which a step changes a Softmax's output by under half a percent.
    const float harmless_peak = precision == Precision::W8A8 ? 0.5F : 64;
    constexpr float kLeastGain = 4;
    return std::abs(factor) * peak > harmless_peak && peak > kLeastGain * centred_peak;
  }
};

class KeyProducts {
 public:
  explicit KeyProducts(const Roles& roles) : roles_(roles), graph_(roles.graph) {
    for (const Node& node : graph_.nodes) {
      if (!is_op(node, "Softmax") || !roles.is_real(input_at(node, 0))) continue;
      const Index rank = std::ssize(shape(node.inputs[0]));
      const Index usual_axis = graph_.opset < kOpsetWithSoftmaxOnOneAxis ? 1 : -1;
      if (rank > 1 && positive_axis(attribute(node, "axis", usual_axis), rank) == rank - 1)
        open_.emplace_back(node.inputs[0], 1.0F);
    }
    while (!open_.empty()) {
      const auto [id, factor] = open_.back();
      open_.pop_back();
      search_behind(id, factor);
    }
  }

  std::map<Index, KeyProduct> by_node;

 private:
  [[nodiscard]] const Shape& shape(TensorId id) const { return *graph_.tensors[id].shape; }

  [[nodiscard]] bool is_signal(TensorId id) const {
    return roles_.is_real(id) && !graph_.tensors[id].data;
  }

  [[nodiscard]] std::optional<float> scalar(TensorId id) const {
    if (!roles_.is_real(id) || is_signal(id) || element_count(shape(id)) != 1) return std::nullopt;
    return roles_.values(id)[0];
  }

  [[nodiscard]] bool has_one_reader(TensorId id) const {
    const auto reads_values = [&](std::int32_t reader) {
      return !is_constant(graph_, graph_.nodes[reader]);
    };
    return !roles_.links.is_output[id] &&
           std::ranges::count_if(roles_.links.readers[id], reads_values) == 1;
  }

  /// Steps back over an op if adding a number to a row of its operand has no effect on the Softmax.
  void search_behind(TensorId id, float factor) {
    const std::int32_t index = roles_.links.producer[id];
    if (index < 0 || !has_one_reader(id)) return;
    const Node& node = graph_.nodes[index];
    const auto follow = [&](std::size_t position, float own) {
      const TensorId x = input_at(node, position);
      if (is_signal(x) && shape(x).size() > 1 && shape(x).back() == shape(id).back())
        open_.emplace_back(x, own * factor);
    };
    if (is_op(node, "MatMul")) {
      const TensorId keys = input_at(node, 1);
      if (is_signal(keys) && shape(keys).size() > 1) by_node[index].factor = factor;
    }
    if (is_op(node, "Reshape")) follow(0, 1);
    if (const auto divisor = is_op(node, "Div") ? scalar(input_at(node, 1)) : std::nullopt)
      follow(0, 1 / *divisor);
    for (const std::size_t side : {0, 1}) {
      if (is_one_of(node, {"Add", "Sub"})) follow(side, 1);
      if (const auto gain = is_op(node, "Mul") ? scalar(input_at(node, 1 - side)) : std::nullopt)
        follow(side, *gain);
      // A fill must be so low that it hides its key whatever the other scores are.
      const auto fill = is_op(node, "Where") ? scalar(input_at(node, 2 - side)) : std::nullopt;
      if (fill && *fill * factor <= -kSwallowsScores) follow(1 + side, 1);
    }
  }

  const Roles& roles_;
  const Graph& graph_;
  std::vector<std::pair<TensorId, float>> open_;  ///< Tensors to search behind, and their factors.
};

}  // namespace

Graph with_centred_keys(Graph graph, const SampleRunner& samples, Precision precision) {
  const Roles roles(graph);
  std::map<Index, KeyProduct> products = KeyProducts(roles).by_node;
  Observer observer(roles.graph, samples);
  for (auto& [index, product] : products) {
    const TensorId scores = graph.nodes[index].outputs[0];
    observer.watch(scores, [&product, keys = graph.tensors[scores].shape->back()](
                               std::span<const float> values) { product.observe(values, keys); });
  }
  observer.run();

  Builder builder(graph, marked_names(graph));
  graph.nodes.clear();
  for (Index index = 0; index < std::ssize(roles.graph.nodes); ++index) {
    Node node = roles.graph.nodes[index];
    if (products.contains(index) && products[index].gains_from_centring(precision)) {
      builder.set_layer(node.layer);
      const TensorId keys = node.inputs[1];
      const Shape shape = builder.shape(keys);
      const TensorId mean = builder.reduce("ReduceMean", keys, {std::ssize(shape) - 1}, {});
      node.inputs[1] = builder.compute({.op = "Sub", .inputs = {keys, mean}}, shape);
    }
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

}  // namespace wavefold
