#include "stream/batch_first.h"

#include <algorithm>

#include "graph/ops.h"
#include "graph/weights.h"

namespace wavefold {
namespace {

constexpr std::size_t kParameters = 4;  // X, W, R and B. Lengths and first states follow.

bool is_time_major(const Graph& graph, TensorId id, Index length) {
  const Tensor& tensor = graph.tensors[id];
  return !tensor.data && tensor.shape && tensor.shape->size() > 1 &&
         tensor.shape->front() == length &&
         element_count(*tensor.shape) == length * tensor.shape->back();
}

/// Whether the node is a recurrent layer that runs forwards from a state of zeros, and of which
/// only the output sequence is read.
bool is_plain_recurrence(const Graph& graph, const Links& links, const Node& node) {
  if (op_of(node).family != Family::Recurrent || attribute<Index>(node, "layout", 0) != 0 ||
      node.outputs.empty() || node.outputs[0] == kNoTensor || input_at(node, 0) == kNoTensor) {
    return false;
  }
  const auto is_zeros = [&](TensorId id) {
    if (id == kNoTensor) return true;
    const auto values = weights_of(graph, links, id);
    return values && std::ranges::all_of(to_floats(*values), std::logical_not<>());
  };
  const auto is_unread = [&](TensorId id) {
    return id == kNoTensor || (links.readers[id].empty() && !links.is_output[id]);
  };
  const auto& shape = graph.tensors[node.inputs[0]].shape;
  const auto further = node.inputs.begin() + std::min<Index>(kParameters, std::ssize(node.inputs));
  return shape && !shape->empty() && is_time_major(graph, node.outputs[0], shape->front()) &&
         std::all_of(further, node.inputs.end(), is_zeros) &&
         std::all_of(node.outputs.begin() + 1, node.outputs.end(), is_unread);
}

bool spreads_layout(const Node& node) {
  const Family family = op_of(node).family;
  return family == Family::Reshape || family == Family::Transpose || family == Family::MatMul ||
         family == Family::Elementwise || family == Family::AcrossChannels;
}

void mark_around(const Graph& graph, const Links& links, const Node& start,
                 std::vector<bool>& is_marked) {
  const Index length = graph.tensors[start.inputs[0]].shape->front();
  for (std::vector<TensorId> open{start.inputs[0], start.outputs[0]}; !open.empty();) {
    const TensorId id = open.back();
    open.pop_back();
    if (id == kNoTensor || is_marked[id] || !is_time_major(graph, id, length)) continue;
    is_marked[id] = true;
    std::vector<std::int32_t> nodes = links.readers[id];
    nodes.push_back(links.producer[id]);
    for (const std::int32_t index : nodes) {
      if (index < 0 || !spreads_layout(graph.nodes[index])) continue;
      std::ranges::copy(graph.nodes[index].inputs, std::back_inserter(open));
      std::ranges::copy(graph.nodes[index].outputs, std::back_inserter(open));
    }
  }
}

/// With its unit axes moved or dropped, a Transpose either swaps time and channels or does nothing.
void respell_transpose(const Graph& graph, Node& node) {
  const Shape& input = graph.tensors[node.inputs[0]].shape.value_or(Shape());
  auto order = attribute<Shape>(node, "perm", {});
  if (order.size() != input.size()) return;
  std::erase_if(order, [&](Index axis) { return input.at(axis) == 1; });
  if (std::ranges::is_sorted(order)) {
    node.op = "Reshape";
  } else {
    node.attributes["perm"] = Shape{0, 2, 1};
  }
}

}  // namespace

void put_batch_first(Graph& graph) {
  const Links links(graph);
  std::vector<bool> is_marked(graph.tensors.size());
  for (Node& node : graph.nodes) {
    if (!is_plain_recurrence(graph, links, node)) continue;
    mark_around(graph, links, node, is_marked);
    node.inputs.resize(std::min(node.inputs.size(), kParameters));
    node.outputs.resize(1);
    node.attributes["layout"] = Index{1};
  }
  for (Node& node : graph.nodes) {
    if (is_op(node, "Transpose") && (is_marked[node.inputs[0]] || is_marked[node.outputs[0]]))
      respell_transpose(graph, node);
  }
  for (std::size_t id = 0; id < is_marked.size(); ++id) {
    auto& shape = graph.tensors[id].shape;
    if (is_marked[id]) shape = Shape{1, shape->front(), shape->back()};
  }
}

}  // namespace wavefold
