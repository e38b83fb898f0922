#include "edges/channels_last.h"

#include <algorithm>
#include <set>

#include "graph/builder.h"
#include "timeline/windows.h"

namespace wavefold {
namespace {

std::set<TensorId> channel_first_edges(const Graph& graph, const std::vector<Region>& regions) {
  const Links links(graph);
  std::set<TensorId> edges;
  const auto add = [&](const std::optional<Edge>& edge, const Port& port, const Signal& signal) {
    if (!edge || port.channels_last) return;
    const Shape& shape = *graph.tensors[edge->tensor].shape;
    if (shape.size() > 2 && edge->time_axis > 1 && shape[1] == signal.channels)
      edges.insert(edge->tensor);
  };
  for (const Region& region : regions) {
    for (const Port& port : region.entries) {
      add(input_edge(graph, links, port, region.signals[port.signal]), port,
          region.signals[port.signal]);
    }
    for (const Port& port : region.exits) {
      add(output_edge(graph, links, port, region.signals[port.signal]), port,
          region.signals[port.signal]);
    }
  }
  // A subgraph reads a model input or output by name and expects the old order of axes, so such a
  // tensor is left unchanged.
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.captures) edges.erase(id);
  }
  return edges;
}

/// The permutation that moves one axis and leaves the others in their order.
Shape moving(Index from, Index to, Index rank) {
  Shape order;
  for (Index axis = 0; axis < rank; ++axis) {
    if (axis != from) order.push_back(axis);
  }
  order.insert(order.begin() + to, from);
  return order;
}

}  // namespace

std::vector<MovedAxes> move_channels_last(Graph& graph, const std::vector<Region>& regions,
                                          const std::set<std::string>& kept) {
  std::vector<MovedAxes> moved;
  Builder builder(graph, marked_names(graph));
  for (const TensorId old : channel_first_edges(graph, regions)) {
    if (kept.contains(graph.tensors[old].name)) continue;
    const Index rank = std::ssize(builder.shape(old));
    moved.push_back({.tensor = graph.tensors[old].name, .permutation = moving(1, rank - 1, rank)});
    builder.set_layer(moved.back().tensor);
    const TensorId outer = builder.transpose(old, moved.back().permutation);
    std::swap(graph.tensors[old].name, graph.tensors[outer].name);
    if (std::ranges::find(graph.inputs, old) != graph.inputs.end()) {
      Node& transpose = graph.nodes.back();
      std::swap(transpose.inputs, transpose.outputs);
      transpose.attributes["perm"] = moving(rank - 1, 1, rank);
    }
    std::ranges::replace(graph.inputs, old, outer);
    std::ranges::replace(graph.outputs, old, outer);
  }
  sort_nodes(graph);
  return moved;
}

}  // namespace wavefold
