#include "timeline/project_vectors.h"

#include <algorithm>
#include <set>

#include "graph/ops.h"
#include "timeline/handlers.h"
#include "timeline/simplify.h"

namespace wavefold {
namespace {

/// A vector as a linear function of `source`.
struct Projection {
  TensorId source = kNoTensor;
  TensorId first = kNoTensor;  ///< The output of the linear layer that the vector comes from.
  Convolve conv;
  bool saves_ops = false;
};

class Projections {
 public:
  /// `is_kept` marks the nodes that must not be looked through.
  Projections(const Graph& graph, const std::vector<bool>& is_kept) : graph_(graph), links_(graph) {
    for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
      const Node& node = graph.nodes[index];
      const auto is_vector = [&](TensorId id) { return size_of(id) > 0; };
      if (!is_kept[index] && !node.outputs.empty() && std::ranges::all_of(node.outputs, is_vector))
        follow(node);
    }
  }

  /// Drops the projections of a linear layer whose output is needed for more than conditioning,
  /// since the layer would be computed twice.
  void drop_those_read_beyond(const std::vector<bool>& is_in_region) {
    const auto goes_with_it = [&](std::int32_t reader) {
      const Node& node = graph_.nodes[reader];
      if (is_in_region[reader]) return op_of(node).family == Family::Elementwise;
      return !node.outputs.empty() && found_.contains(node.outputs[0]) &&
             found_.at(node.outputs[0]).first != node.outputs[0];
    };
    std::set<TensorId> needed;
    for (const auto& [id, projection] : found_) {
      if (links_.is_output[id] || !std::ranges::all_of(links_.readers[id], goes_with_it))
        needed.insert(projection.first);
    }
    std::erase_if(found_, [&](const auto& entry) { return needed.contains(entry.second.first); });
  }

  void apply_to(Conditioning& vector) const {
    const auto found = found_.find(vector.tensor);
    if (found == found_.end() || vector.batch != 1) return;
    std::optional<Convolve> conv = found->second.conv;
    if (!vector.gains.empty()) {
      conv = followed_by(*conv, {vector.gains, std::vector<float>(vector.gains.size())});
    } else if (!found->second.saves_ops) {
      return;
    }
    if (conv) vector = {found->second.source, 1, vector.channels, {}, std::move(conv)};
  }

 private:
  /// The number of elements of a float32 tensor with at most one axis longer than 1. Otherwise 0.
  [[nodiscard]] Index size_of(TensorId id) const {
    if (id == kNoTensor) return 0;
    const Tensor& tensor = graph_.tensors[id];
    if (tensor.type != ElementType::Float32 || tensor.quantization || !tensor.shape) return 0;
    const Index count = element_count(*tensor.shape);
    return count == 1 || std::ranges::count(*tensor.shape, count) == 1 ? count : 0;
  }

  [[nodiscard]] std::optional<Weights> constant(TensorId id) const {
    auto weights = weights_of(graph_, links_, id);
    return weights && weights->type == ElementType::Float32 ? weights : std::nullopt;
  }

  void follow(const Node& node) {
    if (is_op(node, "Gemm") || is_op(node, "MatMul")) {
      begin_at(node);
    } else if (op_of(node).family == Family::Elementwise) {
      follow_arithmetic(node);
    } else if (const auto input = found_.find(input_at(node, 0)); input != found_.end()) {
      follow_movement(node, input->second);
    }
  }

  void begin_at(const Node& node) {
    const TensorId source = input_at(node, 0);
    const Index outputs = size_of(node.outputs[0]);
    const bool is_transposed = attribute<Index>(node, "transB", 0) != 0;
    const Index inputs = size_of(source);
    auto weights = constant(input_at(node, 1));
    if (!weights || inputs == 0 || graph_.tensors[source].data ||
        weights->shape != (is_transposed ? Shape{outputs, inputs} : Shape{inputs, outputs}) ||
        inputs == 1 || attribute(node, "alpha", 1.0F) != 1 || attribute(node, "beta", 1.0F) != 1) {
      return;
    }
    weights->shape.push_back(1);
    Convolve conv{.weights = is_transposed ? *weights : swap_channels(*weights, 1, 1)};
    if (input_at(node, 2) != kNoTensor) {
      conv.bias = constant(node.inputs[2]);
      if (!conv.bias || size_of(node.inputs[2]) != outputs) return;
      conv.bias->shape = {outputs};
    }
    found_[node.outputs[0]] = {source, node.outputs[0], std::move(conv)};
  }

  void follow_arithmetic(const Node& node) {
    if (node.inputs.size() != 2) return;
    const bool constant_first = !found_.contains(node.inputs[0]);
    const auto input = found_.find(node.inputs[constant_first ? 1 : 0]);
    const auto operand = constant(node.inputs[constant_first ? 0 : 1]);
    const Index size = size_of(node.outputs[0]);
    if (input == found_.end() || !operand || size_of(input->first) != size) return;
    const auto affine = affine_of(node.op, to_floats(*operand), constant_first, size);
    if (auto conv = affine ? followed_by(input->second.conv, *affine) : std::nullopt)
      found_[node.outputs[0]] = {input->second.source, input->second.first, std::move(*conv), true};
  }

  void follow_movement(const Node& node, const Projection& input) {
    const Family family = op_of(node).family;
    const Index size = size_of(node.inputs[0]);
    if (family == Family::Reshape || family == Family::Transpose) {
      keep(node.outputs[0], input, {.count = size});
    } else if (family == Family::Split) {
      Index first = 0;
      for (const TensorId output : node.outputs) {
        if (first + size_of(output) <= size) keep(output, input, {first, size_of(output)});
        first += size_of(output);
      }
    } else if (family == Family::Slice && size > 1) {
      const Shape& shape = *graph_.tensors[node.inputs[0]].shape;
      if (const auto runs = sliced_runs(graph_, node))
        keep(node.outputs[0], input, (*runs)[std::ranges::find(shape, size) - shape.begin()]);
    }
  }

  void keep(TensorId output, Projection projection, Run run) {
    if (run.count != size_of(output)) return;
    Convolve& conv = projection.conv;
    if (run.count != conv.weights.shape[0] || run.step != 1) {
      conv.weights = select_rows(conv.weights, run.indices());
      if (conv.bias) conv.bias = select_rows(*conv.bias, run.indices());
      projection.saves_ops = true;
    }
    found_[output] = std::move(projection);
  }

  const Graph& graph_;
  Links links_;
  std::map<TensorId, Projection> found_;
};

}  // namespace

void project_vectors(std::vector<Region>& regions, const Graph& graph,
                     std::vector<bool> left_alone) {
  std::vector<bool> is_in_region(graph.nodes.size());
  for (const Region& region : regions) {
    for (const std::int32_t node : region.nodes) left_alone[node] = is_in_region[node] = true;
  }
  Projections projections(graph, left_alone);
  projections.drop_those_read_beyond(is_in_region);
  for (Region& region : regions) {
    for (Step& step : region.steps) {
      auto* map = std::get_if<Elementwise>(&step.operation);
      if (map == nullptr) continue;
      for (Operand& operand : map->operands) {
        if (auto* vector = std::get_if<Conditioning>(&operand)) projections.apply_to(*vector);
      }
    }
  }
}

}  // namespace wavefold
