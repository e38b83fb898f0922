#include "respell/respell.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "graph/idioms.h"
#include "graph/quantization.h"
#include "respell/rows.h"

namespace wavefold {
namespace {

struct Row {
  std::string_view op;
  std::string_view what;
  Rewrite write;
};

constexpr auto kRows = std::to_array<Row>({
    {"AveragePool", "written as a convolution", write_average_as_convolution},
    {"QLinearConv", "written as a Conv between Q and DQ", write_qlinear_conv_as_qdq},
});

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

/// Appends the nodes of the first row that takes `node`.
bool rewrite(const Node& node, Graph& graph, Site& site) {
  const Index first = std::ssize(graph.nodes);
  for (const Row& row : kRows) {
    if (!is_op(node, row.op)) continue;
    // A builder of its own, since the output of the last node that it writes is about to change.
    Builder builder(graph, marked_names(graph));
    builder.set_layer(node.layer);
    if (!row.write(builder, node)) continue;
    graph.nodes.back().outputs = node.outputs;
    site.what = row.what;
    site.replacement.assign(graph.nodes.begin() + first, graph.nodes.end());
    return true;
  }
  return false;
}

std::vector<TensorId> unchanged_ids(const Graph& graph) {
  std::vector<TensorId> ids(graph.tensors.size());
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

Node reading_through(Node node, const std::vector<TensorId>& replacement) {
  for (TensorId& id : node.inputs) id = id == kNoTensor ? id : replacement[id];
  return node;
}

}  // namespace

Respelled respell(const Graph& graph, const std::vector<bool>& left_alone) {
  const Links links(graph);
  // Outputs, and tensors that a subgraph reads, are found by name, so they cannot be replaced.
  std::vector<bool> is_named = links.is_output;
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.captures) is_named[id] = true;
  }
  std::vector<TensorId> replacement = unchanged_ids(graph);
  const std::vector<bool> is_needless = needless_expands(graph, links);
  Respelled result{graph};
  result.graph.nodes.clear();
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    Site site{graph.nodes[index]};
    Node node = reading_through(site.original, replacement);
    const bool may_change =
        !left_alone[index] && input_at(node, 0) != kNoTensor && !is_constant(graph, node);
    const TensorId same = is_needless[index] ? input_at(node, 0) : passed_on(graph, node);
    if (may_change && same != kNoTensor && !is_named[node.outputs[0]]) {
      replacement[node.outputs[0]] = site.passes_on = same;
      site.what = "removed, since it does nothing";
    } else if (!may_change || !rewrite(node, result.graph, site)) {
      result.graph.nodes.push_back(std::move(node));
      continue;
    }
    result.sites.push_back(std::move(site));
  }
  annotate_quantization(result.graph);
  return result;
}

void revert_sites(const Graph& given, const Respelled& source, const std::vector<bool>& chosen,
                  Graph& built) {
  if (std::ranges::count(chosen, false) == 0) return;
  const Links before(given);
  const Links links(built);
  const auto exists = [&](TensorId id) {
    return links.producer[id] >= 0 || before.producer[id] < 0;
  };
  std::vector<TensorId> replacement = unchanged_ids(built);
  std::vector<bool> is_back(built.tensors.size());
  std::vector<Node> reverted;
  for (std::size_t index = 0; index < chosen.size(); ++index) {
    const Site& site = source.sites[index];
    const TensorId output = site.original.outputs[0];
    const bool is_removed = site.passes_on != kNoTensor;
    const auto is_there = [&](TensorId id) {
      id = replacement[id];
      return exists(id) || is_back[id] || built.tensors[id].data;
    };
    const std::int32_t writer = links.producer[output];
    const bool stands =
        is_removed || (writer >= 0 && built.nodes[writer].name == site.replacement.back().name);
    if (!chosen[index] && stands && std::ranges::all_of(reads_of(site.original), is_there)) {
      reverted.push_back(reading_through(site.original, replacement));
      is_back[output] = true;
    } else if (is_removed) {
      replacement[output] = site.passes_on;
    }
  }
  std::erase_if(built.nodes, [&](const Node& node) {
    return node.outputs.size() == 1 && node.outputs[0] != kNoTensor && is_back[node.outputs[0]];
  });
  for (Node& node : built.nodes) {
    const auto own =
        std::ranges::find_if(node.outputs, [](TensorId id) { return id != kNoTensor; });
    if (node.origin >= 0 && own != node.outputs.end() && before.producer[*own] >= 0)
      node.inputs = reading_through(given.nodes[before.producer[*own]], replacement).inputs;
  }
  std::ranges::move(reverted, std::back_inserter(built.nodes));
  sort_nodes(built);
  remove_dead_nodes(built);
  annotate_quantization(built);
}

}  // namespace wavefold
