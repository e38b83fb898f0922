#include "graph/tidy.h"

#include <algorithm>
#include <numeric>

#include "graph/ops.h"
#include "graph/weights.h"

namespace wavefold {
namespace {

// A larger constant, such as a weight that is cast from fp16, takes less room if the ops that
// compute it stay in the graph.
constexpr Index kLargestFoldedBytes = 4096;

bool is_small_constant(const Tensor& tensor) {
  return tensor.data &&
         element_count(*tensor.shape) * element_bytes(tensor.type) <= kLargestFoldedBytes;
}

void keep_needed(Graph& graph, const Marks& steady, const Marks& is_given) {
  Marks is_needed = tensors_of(graph, graph.outputs);
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_folded = [&](TensorId id) {
      const Tensor& tensor = graph.tensors[id];
      return steady[id] && (is_small_constant(tensor) || (tensor.data && is_op(*node, "Constant")));
    };
    const auto must_run = [&](TensorId id) {
      return id != kNoTensor && is_needed[id] && !is_given[id] && !is_folded(id);
    };
    if (std::ranges::none_of(node->outputs, must_run)) continue;
    mark(reads_of(*node), is_needed);
    for (TensorId& id : node->outputs) {
      if (id == kNoTensor || !is_given[id]) continue;
      // The op is needed for another of its outputs. This output is given as an input, and a tensor
      // cannot have two sources, so the op writes an unused tensor instead.
      graph.tensors.push_back({graph.tensors[id].name + " (unused)", graph.tensors[id].type});
      id = static_cast<TensorId>(graph.tensors.size() - 1);
    }
    kept.push_back(std::move(*node));
  }
  graph.nodes.assign(kept.rbegin(), kept.rend());
}

void merge_repeats(Graph& graph) {
  std::vector<TensorId> same(graph.tensors.size());
  std::iota(same.begin(), same.end(), 0);
  const Links links(graph);
  std::map<std::tuple<ElementType, Shape, std::vector<std::byte>>, TensorId> constants;
  for (TensorId id = 0; id < std::ssize(same); ++id) {
    const Tensor& tensor = graph.tensors[id];
    if (links.producer[id] >= 0 || links.readers[id].empty() || !is_small_constant(tensor))
      continue;
    const Bytes bytes = tensor.data();
    same[id] =
        constants
            .try_emplace({tensor.type, *tensor.shape, {bytes.view.begin(), bytes.view.end()}}, id)
            .first->second;
  }
  std::multimap<std::vector<TensorId>, const Node*> readers;
  for (Node& node : graph.nodes) {
    for (TensorId& id : node.inputs) id = id == kNoTensor ? id : same[id];
    if (may_draw_at_random(node) || node.outputs.size() != 1 || node.outputs[0] == kNoTensor)
      continue;
    const auto [first, end] = readers.equal_range(node.inputs);
    const auto earlier = std::find_if(first, end, [&](const auto& entry) {
      const Node& other = *entry.second;
      return other.op == node.op && other.domain == node.domain &&
             other.attributes == node.attributes;
    });
    // Nodes with no inputs are never merged, since a Constant's value is not among its attributes.
    if (earlier != end && !node.inputs.empty()) {
      same[node.outputs[0]] = earlier->second->outputs[0];
    } else {
      readers.emplace(node.inputs, &node);
    }
  }
  remove_dead_nodes(graph);
}

}  // namespace

Graph tidy_cut(const Graph& graph, const Marks& steady, const std::vector<TensorId>& given,
               const std::vector<TensorId>& outputs) {
  Graph part = graph;
  part.outputs = outputs;
  for (std::size_t id = 0; id < steady.size(); ++id) {
    if (!steady[id]) part.tensors[id] = {graph.tensors[id].name, graph.tensors[id].type};
  }
  keep_needed(part, steady, tensors_of(graph, given));
  merge_repeats(part);
  const Links links(part);
  part.inputs.clear();
  for (const auto* ids : {&given, &graph.inputs}) {
    std::ranges::copy_if(*ids, std::back_inserter(part.inputs), [&](TensorId id) {
      return (links.is_output[id] || !links.readers[id].empty()) &&
             std::ranges::count(part.inputs, id) == 0;
    });
  }
  return part;
}

}  // namespace wavefold
