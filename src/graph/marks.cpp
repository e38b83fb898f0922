#include "graph/marks.h"

#include <algorithm>

#include "graph/ops.h"

namespace wavefold {

bool any_marked(const std::vector<TensorId>& ids, const Marks& marks) {
  return std::ranges::any_of(ids, [&](TensorId id) { return id != kNoTensor && marks[id]; });
}

void mark(const std::vector<TensorId>& ids, Marks& marks) {
  for (const TensorId id : ids) {
    if (id != kNoTensor) marks[id] = true;
  }
}

void mark_too(const Marks& more, Marks& marks) {
  for (std::size_t i = 0; i < more.size(); ++i) marks[i] = marks[i] || more[i];
}

Marks tensors_of(const Graph& graph, const std::vector<TensorId>& ids) {
  Marks tensors(graph.tensors.size());
  mark(ids, tensors);
  return tensors;
}

Marks reached(const Graph& graph, Marks tensors, bool forwards,
              const std::function<bool(const Node&)>& stops) {
  Marks nodes(graph.nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const std::size_t index = forwards ? i : nodes.size() - 1 - i;
    const Node& node = graph.nodes[index];
    if (is_constant(graph, node)) continue;
    nodes[index] = any_marked(forwards ? reads_of(node) : node.outputs, tensors);
    if (nodes[index] && !(stops && stops(node)))
      mark(forwards ? node.outputs : reads_of(node), tensors);
  }
  return nodes;
}

double macs_in(const Graph& graph, const Marks& nodes) {
  double total = 0;
  for (std::size_t index = 0; index < nodes.size(); ++index)
    total += nodes[index] ? static_cast<double>(macs(graph, graph.nodes[index])) : 0;
  return total;
}

Marks static_tensors(const Graph& graph) {
  Marks changes = tensors_of(graph, graph.inputs);
  for (const Node& node : graph.nodes) {
    if (may_draw_at_random(node) || any_marked(reads_of(node), changes))
      mark(node.outputs, changes);
  }
  changes.flip();
  return changes;
}

}  // namespace wavefold
