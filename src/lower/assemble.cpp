#include "lower/assemble.h"

#include <algorithm>

#include "lower/lowering.h"

namespace wavefold {
namespace {

using Renaming = std::unordered_map<TensorId, TensorId>;

/// Records that `value` is to be renamed to the exit's tensor, which the rest of the graph reads.
void connect(Builder& builder, const Graph& source, const Port& exit, TensorId value,
             Renaming& renaming) {
  const bool wants_stored = !is_float(source.tensors[exit.tensor].type);
  const auto wanted = [&](TensorId id) { return wants_stored ? builder.stored(id) : id; };
  while (value < std::ssize(source.tensors) || renaming.contains(wanted(value))) {
    const Shape shape = builder.shape(value);
    value = builder.compute({.op = "Reshape", .inputs = {value, builder.integers(shape)}}, shape,
                            builder.quantization(value));
  }
  renaming[wanted(value)] = exit.tensor;
}

void keep_other_nodes(const Graph& source, const std::vector<bool>& replaced, Graph& graph) {
  std::vector<bool> is_gone(source.tensors.size());
  for (std::size_t index = 0; index < replaced.size(); ++index) {
    const Node& node = source.nodes[index];
    // A Shape of a rewritten tensor is dropped, and its output stays as a constant.
    const bool is_stale =
        is_constant(source, node) &&
        std::ranges::any_of(reads_of(node), [&](TensorId id) { return is_gone[id]; });
    if (!replaced[index] && !is_stale) graph.nodes.push_back(node);
    if (!replaced[index]) continue;
    for (const TensorId id : node.outputs) is_gone[id] = true;
  }
}

}  // namespace

Graph assemble(const Graph& source, const RegionPlans& plan) {
  Graph graph{.opset = source.opset,
              .tensors = source.tensors,
              .inputs = source.inputs,
              .outputs = source.outputs};
  std::vector<bool> replaced(source.nodes.size());
  for (const RegionPlan& region : plan) {
    for (const std::int32_t node : region.staged->region.nodes) replaced[node] = region.rewrite;
  }
  keep_other_nodes(source, replaced, graph);

  Builder builder(graph, marked_names(source));
  Renaming renaming;
  for (const RegionPlan& region_plan : plan) {
    if (!region_plan.rewrite) continue;
    const Region& region = region_plan.staged->region;
    Lowering lowering(graph, builder, region_plan);
    for (const Port& entry : region.entries) lowering.enter(entry);
    for (Index step = 0; step < std::ssize(region.steps); ++step) lowering.write(step);
    for (const Port& exit : region.exits)
      connect(builder, source, exit, lowering.leave(exit), renaming);
  }
  for (Node& node : graph.nodes) {
    for (auto* ids : {&node.inputs, &node.outputs}) {
      for (TensorId& id : *ids) {
        if (const auto found = renaming.find(id); found != renaming.end()) id = found->second;
      }
    }
  }
  sort_nodes(graph);
  remove_dead_nodes(graph);
  return graph;
}

}  // namespace wavefold
