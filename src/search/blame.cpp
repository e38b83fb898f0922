#include "search/blame.h"

#include <algorithm>

namespace wavefold {
namespace {

/// The float tensors at which a part may end. A quantized op is never separated from its Q and DQ.
std::vector<TensorId> possible_ends(const Graph& graph, const Links& links) {
  const auto quantizes = [&](std::int32_t reader) { return is_quantize(graph.nodes[reader]); };
  std::vector<TensorId> ends;
  for (const Node& node : graph.nodes) {
    if (is_constant(graph, node)) continue;
    for (const TensorId id : node.outputs) {
      if (id != kNoTensor && is_float(graph.tensors[id].type) && graph.tensors[id].shape &&
          std::ranges::none_of(links.readers[id], quantizes))
        ends.push_back(id);
    }
  }
  return ends;
}

std::string layer_that_computes(const Graph& graph, const Links& links, TensorId id) {
  const Node* node = &graph.nodes[links.producer[id]];
  while ((is_quantize(*node) || is_dequantize(*node)) && links.producer[node->inputs[0]] >= 0)
    node = &graph.nodes[links.producer[node->inputs[0]]];
  return node->layer;
}

}  // namespace

std::string layer_at_fault(const Graph& graph, const Fails& fails) {
  constexpr int kMostTrials = 16;
  const Links links(graph);
  std::vector<TensorId> suspects = possible_ends(graph, links);
  std::string layer;
  for (int trial = 0; !suspects.empty(); ++trial) {
    const TensorId end = suspects[suspects.size() / 2];
    const auto part =
        std::make_shared<const Graph>(cut_out(graph, std::vector(graph.nodes.size(), true), {end}));
    const std::optional<bool> failed = trial < kMostTrials ? fails(part) : std::nullopt;
    if (!failed) return "";
    if (*failed) layer = layer_that_computes(graph, links, end);
    const Links inside(*part);
    std::erase_if(suspects,
                  [&](TensorId id) { return id == end || (inside.producer[id] >= 0) != *failed; });
  }
  return layer;
}

}  // namespace wavefold
