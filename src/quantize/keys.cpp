#include "quantize/keys.h"

#include <algorithm>
#include <cmath>

#include "graph/builder.h"
#include "graph/operands.h"
#include "padded/scores.h"
#include "quantize/observer.h"
#include "quantize/scores.h"

namespace wavefold {
namespace {

/// Finds the MatMuls of queries and keys that only a Softmax along the keys reads.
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

  std::map<Index, float> factors;  ///< By MatMul: from its output to the Softmax.

 private:
  [[nodiscard]] const Shape& shape(TensorId id) const { return *graph_.tensors[id].shape; }

  [[nodiscard]] bool is_signal(TensorId id) const {
    return roles_.is_real(id) && !graph_.tensors[id].data;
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
      if (own != 0 && is_signal(x) && shape(x).size() > 1 && shape(x).back() == shape(id).back())
        open_.emplace_back(x, own * factor);
    };
    if (is_op(node, "MatMul")) {
      const TensorId keys = input_at(node, 1);
      if (is_signal(keys) && shape(keys).size() > 1) factors[index] = factor;
    }
    for (const std::size_t side : {0, 1}) {
      if (is_one_of(node, {"Add", "Div", "Mul", "Reshape", "Sub"}))
        follow(side, gain_through(roles_, node, side));
      // A fill must be so low that it hides its key whatever the other scores are.
      if (is_op(node, "Where") &&
          roles_.scalar(input_at(node, 2 - side)) * factor <= -kSwallowsScores) {
        follow(1 + side, 1);
      }
    }
  }

  const Roles& roles_;
  const Graph& graph_;
  std::vector<std::pair<TensorId, float>> open_;  ///< Tensors to search behind, and their factors.
};

/// By MatMul: the vector to subtract from each of its keys.
using Centres = std::map<Index, std::vector<float>>;

std::map<Index, float> peaks_of(const Graph& graph, const std::map<Index, TensorId>& scores,
                                const SampleRunner& samples) {
  std::map<Index, float> peaks;
  Observer observer(graph, samples);
  for (const auto& [index, id] : scores) {
    observer.watch(id, [&peak = peaks[index]](std::span<const float> values) {
      for (const float value : values) peak = std::max(peak, std::abs(value));
    });
  }
  observer.run();
  return peaks;
}

/// The means are over the samples. A mean taken in each run would count the keys that a mask hides.
Centres mean_keys(const Graph& graph, const std::map<Index, TensorId>& scores,
                  const SampleRunner& samples) {
  Centres means;
  Observer observer(graph, samples);
  for (const auto& [index, id] : scores) {
    const TensorId keys = graph.nodes[index].inputs[1];
    const Index count = graph.tensors[keys].shape->back();
    const auto terms = static_cast<float>(count * samples.calibrating_runs);
    observer.watch(keys, [&mean = means[index], count, terms](std::span<const float> values) {
      mean.resize(values.size() / count);
      for (Index i = 0; i < std::ssize(values); ++i)
        mean[i / count] += std::isfinite(values[i]) ? values[i] / terms : 0;
    });
  }
  observer.run();
  return means;
}

Graph with_centres(const Graph& given, const Centres& centres) {
  Graph graph = given;
  Builder builder(graph, marked_names(graph));
  graph.nodes.clear();
  for (Index index = 0; index < std::ssize(given.nodes); ++index) {
    Node node = given.nodes[index];
    if (centres.contains(index)) {
      builder.set_layer(node.layer);
      const Shape shape = builder.shape(node.inputs[1]);
      const TensorId centre = builder.constant(
          float_weights(centres.at(index), with_size(shape, std::ssize(shape) - 1, 1)),
          ElementType::Float32);
      node.inputs[1] = builder.compute({.op = "Sub", .inputs = {node.inputs[1], centre}}, shape);
    }
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

}  // namespace

Graph with_centred_keys(Graph graph, const SampleRunner& samples, Precision precision) {
  // The largest score at which one step changes a Softmax's output by under half a percent.
  const float harmless_peak = precision == Precision::W8A8 ? 0.5F : 64;
  constexpr float kLeastGain = 4;
  const Roles roles(std::move(graph));
  const std::map<Index, float> factors = KeyProducts(roles).factors;
  std::map<Index, TensorId> scores;
  for (const auto& [index, factor] : factors) scores[index] = roles.graph.nodes[index].outputs[0];
  const std::map<Index, float> peaks = peaks_of(roles.graph, scores, samples);
  std::erase_if(scores, [&](const auto& own) {
    return std::abs(factors.at(own.first)) * peaks.at(own.first) <= harmless_peak;
  });

  Centres centres = mean_keys(roles.graph, scores, samples);
  const auto centred_peaks = peaks_of(with_centres(roles.graph, centres), scores, samples);
  std::erase_if(centres, [&](const auto& own) {
    return peaks.at(own.first) <= kLeastGain * centred_peaks.at(own.first);
  });
  return with_centres(roles.graph, centres);
}

}  // namespace wavefold
