#include "quantize/fold.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/builder.h"
#include "graph/operands.h"
#include "quantize/mixer.h"
#include "quantize/safe_forms.h"
#include "timeline/find_regions.h"

namespace wavefold {
namespace {

/// y = gain * x + shift, for each channel.
struct ChannelMap {
  TensorId x = kNoTensor;
  std::vector<float> gains;
  std::vector<float> shifts;
};

bool are_finite(const std::vector<float>& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

class ConstantFolder {
 public:
  ConstantFolder(Graph graph, const std::vector<bool>& left_alone)
      : roles_(std::move(graph)),
        left_alone_(left_alone),
        graph_(roles_.graph),
        builder_(graph_, marked_names(graph_)),
        writer_(graph_.tensors.size(), -1) {
    for (const Region& region : find_regions(graph_, Precision::W8A16, left_alone).regions) {
      for (const std::int32_t index : region.nodes)
        in_regions_.insert(graph_.nodes[index].outputs[0]);
    }
  }

  Graph fold() && {
    graph_.nodes.clear();
    for (Index index = 0; index < std::ssize(roles_.graph.nodes); ++index) {
      Node node = roles_.graph.nodes[index];
      builder_.set_layer(node.layer);
      const bool may_change = !left_alone_[index] && node.outputs.size() == 1 &&
                              roles_.is_real(node.outputs[0]) && !is_constant(graph_, node);
      if (may_change &&
          (fold_into_writer(node) || spell_as_products(node) || drop_if_neutral(node)))
        continue;
      const Role role = roles_.of_node[index];
      if (auto last = role == Role::Stays ? std::nullopt : safe_form(roles_, builder_, node)) {
        write_in_place_of(node, std::move(*last));
        continue;
      }

      if (may_change) writer_[node.outputs[0]] = std::ssize(graph_.nodes);
      takes_factors_.resize(graph_.nodes.size());
      takes_factors_.push_back(role == Role::Mixes ||
                               (role == Role::Norms && is_op(node, "InstanceNormalization")));
      graph_.nodes.push_back(std::move(node));
    }
    remove_dead_nodes(graph_);
    return std::move(graph_);
  }

 private:
  /// The tensor's producer, if the producer may be modified and the tensor has exactly one reader
  /// and is not a graph output. Otherwise null.
  Node* private_writer(TensorId id) {
    const bool is_private = id != kNoTensor && id < std::ssize(writer_) && writer_[id] >= 0 &&
                            roles_.links.readers[id].size() == 1 && !roles_.links.is_output[id];
    return is_private ? &graph_.nodes[writer_[id]] : nullptr;
  }

  TensorId constant(std::vector<float> values, const Shape& shape) {
    return builder_.constant(
        {.shape = shape,
         .data = [bytes = to_bytes(std::move(values))] { return Bytes(bytes); },
         .key = "folded" + std::to_string(graph_.tensors.size())},
        ElementType::Float32);
  }

  /// The constant's value at each index of `axis`, once broadcast to `shape`. Empty if the constant
  /// varies along any other axis. An axis of -1 asks for a single value.
  [[nodiscard]] std::vector<float> along(TensorId id, const Shape& shape, Index axis) const {
    Shape own = builder_.shape(id);
    if (own.size() > shape.size()) return {};
    own.insert(own.begin(), shape.size() - own.size(), 1);
    const Index count = axis < 0 ? 1 : own[axis];
    const Index run = element_count(Shape(own.begin() + axis + 1, own.end()));
    const std::vector<float> values = builder_.values(id);
    std::vector<float> result(axis < 0 ? 1 : shape[axis]);
    for (Index c = 0; c < std::ssize(result); ++c) result[c] = values[c % count * run];
    for (Index i = 0; i < std::ssize(values); ++i) {
      if (values[i] != result[i / run % count]) return {};
    }
    return result;
  }

  [[nodiscard]] std::optional<ChannelMap> batch_norm_of(const Node& node) const {
    const auto is_per_channel = [&](TensorId id) {
      const Shape shape = builder_.shape(node.outputs[0]);
      return roles_.is_known(id) && shape.size() > 1 && builder_.shape(id) == Shape{shape[1]};
    };
    if (!is_op(node, "BatchNormalization") || node.inputs.size() != 5 ||
        !roles_.is_real(node.inputs[0]) ||
        !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_per_channel)) {
      return std::nullopt;
    }
    ChannelMap map{node.inputs[0], builder_.values(node.inputs[1]),
                   builder_.values(node.inputs[2])};
    const std::vector<float> means = builder_.values(node.inputs[3]);
    const std::vector<float> variances = builder_.values(node.inputs[4]);
    for (std::size_t c = 0; c < means.size(); ++c) {
      map.gains[c] /= std::sqrt(variances[c] + epsilon_of(node));
      map.shifts[c] -= map.gains[c] * means[c];
    }
    return are_finite(map.gains) && are_finite(map.shifts) ? std::optional(map) : std::nullopt;
  }

  [[nodiscard]] std::optional<ChannelMap> map_of(const Node& node, Index axis) const {
    if (node.inputs.size() != 2) return axis == 1 ? batch_norm_of(node) : std::nullopt;
    const bool commutes = is_op(node, "Add") || is_op(node, "Mul");
    if (!commutes && !is_op(node, "Sub") && !is_op(node, "Div")) return std::nullopt;
    const std::size_t known = commutes && roles_.is_known(node.inputs[0]) ? 0 : 1;
    const TensorId x = node.inputs[1 - known];
    const Shape shape = builder_.shape(node.outputs[0]);
    if (!roles_.is_known(node.inputs[known]) || graph_.tensors[x].shape != shape)
      return std::nullopt;
    std::vector<float> values = along(node.inputs[known], shape, axis);
    for (float& value : values)
      value = node.op == "Div" ? 1 / value : node.op == "Sub" ? -value : value;
    if (values.empty() || !are_finite(values)) return std::nullopt;
    const bool scales = node.op == "Mul" || node.op == "Div";
    const std::vector<float> neutral(values.size(), scales ? 0.0F : 1.0F);
    return scales ? ChannelMap{x, values, neutral} : ChannelMap{x, neutral, values};
  }

  void scale_weights(Node& mixer, const std::vector<float>& gains) {
    if (std::ranges::count(gains, 1.0F) == std::ssize(gains)) return;
    const Shape shape = builder_.shape(mixer.inputs[1]);
    const Index run = element_count(Shape(shape.begin() + output_axis(mixer) + 1, shape.end()));
    std::vector<float> weights = builder_.values(mixer.inputs[1]);
    for (Index i = 0; i < std::ssize(weights); ++i)
      weights[i] *= gains[i / run % std::ssize(gains)];
    mixer.inputs[1] = constant(std::move(weights), shape);
  }

  /// Merges a MatMul and the Add of a bias into a Gemm, which adds the bias for free. A MatMul
  /// inside a region is kept, because a region cannot contain a Gemm and would end there.
  bool write_as_gemm(const Node& product, const Node& sum, std::vector<float> bias) {
    if (in_regions_.contains(product.outputs[0])) return false;
    Node gemm{.op = "Gemm", .layer = product.layer, .inputs = product.inputs};
    const Shape weights = builder_.shape(gemm.inputs[1]);
    const Shape shape = builder_.shape(sum.outputs[0]);
    const Index rows = element_count(shape) / weights[1];
    builder_.set_layer(gemm.layer);
    gemm.inputs[0] = builder_.reshape(gemm.inputs[0], {rows, weights[0]});
    gemm.inputs.push_back(constant(std::move(bias), {weights[1]}));
    const TensorId flat = builder_.compute(std::move(gemm), {rows, weights[1]});
    graph_.nodes.push_back({.op = "Reshape",
                            .name = sum.name,
                            .layer = sum.layer,
                            .inputs = {flat, builder_.integers(shape)},
                            .outputs = sum.outputs});
    return true;
  }

  bool fold_into_writer(const Node& node) {
    const auto x = std::ranges::find_if(node.inputs, [&](TensorId id) {
      return private_writer(id) != nullptr && takes_factors_[writer_[id]];
    });
    if (x == node.inputs.end()) return false;
    Node& mixer = *private_writer(*x);
    const bool has_bias = mixer.op != "MatMul";
    const auto map = map_of(node, has_bias ? 1 : std::ssize(builder_.shape(*x)) - 1);
    if (!map || map->x != *x ||
        std::ssize(map->gains) != builder_.size(mixer.inputs[1], output_axis(mixer))) {
      return false;
    }
    if (!has_bias && std::ranges::count(map->shifts, 0.0F) < std::ssize(map->shifts))
      return is_op(node, "Add") && write_as_gemm(mixer, node, map->shifts);
    scale_weights(mixer, map->gains);
    if (has_bias) {
      std::vector<float> bias = map->shifts;
      if (input_at(mixer, 2) != kNoTensor) {
        const std::vector<float> own = builder_.values(mixer.inputs[2]);
        for (std::size_t c = 0; c < bias.size(); ++c) bias[c] += map->gains[c] * own.at(c);
      }
      mixer.inputs.resize(3);
      mixer.inputs[2] = constant(std::move(bias), {std::ssize(map->gains)});
    }
    mixer.outputs = node.outputs;
    writer_[node.outputs[0]] = writer_[*x];
    return true;
  }

  bool spell_as_products(const Node& node) {
    const Shape shape = builder_.shape(node.outputs[0]);
    Node last{.op = "Mul"};
    if (const auto map = batch_norm_of(node)) {
      Shape channels(shape.size(), 1);
      channels[1] = shape[1];
      last.op = "Add";
      last.inputs = {builder_.compute(
                         {.op = "Mul", .inputs = {map->x, constant(map->gains, channels)}}, shape),
                     constant(map->shifts, channels)};
    } else if (is_op(node, "Pow") && roles_.is_known(input_at(node, 1)) &&
               graph_.tensors[node.inputs[0]].shape == shape &&
               along(node.inputs[1], shape, -1) == std::vector{2.0F}) {
      last.inputs = {node.inputs[0], node.inputs[0]};
    } else {
      return false;
    }
    write_in_place_of(node, std::move(last));
    return true;
  }

  /// Drops an op such as the Add of a mask that hides nothing, which would only round once more.
  bool drop_if_neutral(const Node& node) {
    const auto map = map_of(node, -1);
    if (!map || map->gains[0] != 1 || map->shifts[0] != 0) return false;
    write_in_place_of(node, {.op = "Identity", .inputs = {map->x}});
    return true;
  }

  void write_in_place_of(const Node& node, Node last) {
    last.name = node.name;
    last.layer = node.layer;
    last.outputs = node.outputs;
    graph_.nodes.push_back(std::move(last));
  }

  const Roles roles_;
  const std::vector<bool>& left_alone_;
  Graph graph_;
  Builder builder_;
  std::set<TensorId> in_regions_;    ///< The first output of each node in a region.
  std::vector<Index> writer_;        ///< By tensor: its modifiable producer in `graph_`, or -1.
  std::vector<bool> takes_factors_;  ///< By node of `graph_`.
};

}  // namespace

Graph fold_constants(Graph graph, const std::vector<bool>& left_alone) {
  return ConstantFolder(std::move(graph), left_alone).fold();
}

}  // namespace wavefold
