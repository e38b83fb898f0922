#include "respell/idle.h"

#include <algorithm>
#include <array>

#include "graph/idioms.h"

namespace wavefold {
namespace {

/// For each node: whether it is an Expand whose readers would all broadcast its input by
/// themselves.
std::vector<bool> needless_expands(const Graph& graph, const Links& links) {
  const auto is_expanded = [&](TensorId id) {
    return links.producer[id] >= 0 && is_op(graph.nodes[links.producer[id]], "Expand");
  };
  const auto broadcasts = [&](std::int32_t index) {
    const Node& reader = graph.nodes[index];
    const auto is_it = [&](std::string_view op) { return is_op(reader, op); };
    return std::ranges::any_of(std::array{"Add", "Sub", "Mul", "Div"}, is_it) &&
           std::ranges::any_of(reads_of(reader), [&](TensorId id) {
             const auto& shape = graph.tensors[id].shape;
             return !is_expanded(id) && shape && shape == graph.tensors[reader.outputs[0]].shape;
           });
  };
  std::vector<bool> needless;
  needless.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    needless.push_back(is_op(node, "Expand") && node.outputs.size() == 1 &&
                       node.outputs[0] != kNoTensor &&
                       std::ranges::all_of(links.readers[node.outputs[0]], broadcasts));
  }
  return needless;
}

}  // namespace

std::vector<Site> idle_nodes(const Graph& graph, const std::vector<bool>& left_alone) {
  const Links links(graph);
  // Outputs, and tensors that a subgraph reads, are found by name, so they cannot be replaced.
  std::vector<bool> is_named = links.is_output;
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.captures) is_named[id] = true;
  }
  const std::vector<bool> is_needless = needless_expands(graph, links);
  std::vector<Site> sites;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (left_alone[index] || is_constant(graph, node)) continue;
    const TensorId same = is_needless[index] ? input_at(node, 0) : passed_on(graph, node);
    if (same == kNoTensor || is_named[node.outputs[0]]) continue;
    sites.push_back({.layer = node.layer,
                     .what = "removed, since it does nothing",
                     .merit = Merit::Sure,
                     .originals = {node},
                     .outputs = node.outputs,
                     .passes_on = same});
  }
  return sites;
}

}  // namespace wavefold
