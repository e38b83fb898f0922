#include "graph/validate.h"

#include <algorithm>

#include "graph/quantization.h"

namespace wavefold {
namespace {

void validate_tensor(const Tensor& tensor) {
  const auto described = [&] {
    return "tensor '" + tensor.name + "' of shape " + to_string(*tensor.shape);
  };
  if (!tensor.shape) {
    if (tensor.data) throw InputError("constant '" + tensor.name + "' has no shape; give it one");
    return;
  }
  Index count = 1;
  for (const Index size : *tensor.shape) {
    if (size < 0) throw InputError(described() + " has a negative size; check the input's length");
    if (size > kMaxTensorElements / count) {
      throw InputError(described() + " is over the limit of " + std::to_string(kMaxTensorElements) +
                       " elements; use a shorter input");
    }
    count *= std::max<Index>(size, 1);
  }
  if (!tensor.data || element_bytes(tensor.type) == 0) return;
  const Index expected = element_count(*tensor.shape) * element_bytes(tensor.type);
  const Index held = std::ssize(tensor.data().view);
  if (held != expected) {
    throw InputError(described() + " holds " + std::to_string(held) + " bytes, expected " +
                     std::to_string(expected) + "; export the model again");
  }
}

void require_in_graph(const Graph& graph, const std::vector<TensorId>& ids, bool optional) {
  for (const TensorId id : ids) {
    if (id < (optional ? kNoTensor : 0) || id >= std::ssize(graph.tensors)) {
      throw InputError("tensor id " + std::to_string(id) + " is not in the graph; add it first");
    }
  }
}

void validate_order(const Graph& graph) {
  const Links links(graph);
  std::vector<bool> ready(graph.tensors.size());
  for (const TensorId id : graph.inputs) ready[id] = true;
  const auto require_ready = [&](TensorId id) {
    if (ready[id] || (links.producer[id] < 0 && graph.tensors[id].data)) return;
    throw InputError("tensor '" + graph.tensors[id].name + "' is read before anything writes it: " +
                     "the graph has a cycle or a missing node; export the model again");
  };
  for (const Node& node : graph.nodes) {
    std::ranges::for_each(reads_of(node), require_ready);
    for (const TensorId id : node.outputs) {
      if (id == kNoTensor) continue;
      if (ready[id]) {
        throw InputError("tensor '" + graph.tensors[id].name +
                         "' is written twice; export the model again");
      }
      ready[id] = true;
    }
  }
  std::ranges::for_each(graph.outputs, require_ready);
}

}  // namespace

void validate_ids(const Graph& graph) {
  require_in_graph(graph, graph.inputs, false);
  require_in_graph(graph, graph.outputs, false);
  for (const Node& node : graph.nodes) {
    require_in_graph(graph, node.inputs, true);
    require_in_graph(graph, node.outputs, true);
    require_in_graph(graph, node.captures, false);
  }
}

void validate(const Graph& graph) {
  if (std::ssize(graph.nodes) > kMaxNodes) {
    throw InputError("the graph has " + std::to_string(graph.nodes.size()) +
                     " nodes, over the limit of " + std::to_string(kMaxNodes) +
                     "; cut out a part of it");
  }
  std::ranges::for_each(graph.tensors, validate_tensor);
  validate_ids(graph);
  validate_order(graph);
}

void prepare(Graph& graph) {
  validate(graph);
  for (std::int32_t index = 0; index < std::ssize(graph.nodes); ++index) {
    Node& node = graph.nodes[index];
    node.origin = index;
    if (node.layer.empty()) node.layer = node.name.empty() ? node.op : node.name;
  }
  annotate_quantization(graph);
}

}  // namespace wavefold
