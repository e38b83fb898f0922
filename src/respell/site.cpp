#include "respell/site.h"

#include <algorithm>
#include <utility>

#include "graph/quantization.h"

namespace wavefold {
namespace {

/// Collects nodes. If several offered nodes write one tensor, the first becomes its producer.
class Writers {
 public:
  explicit Writers(Graph& graph) : graph_(graph), is_written_(graph.tensors.size()) {}

  void offer(Node node, Index position) {
    const auto is_free = [&](TensorId id) { return id != kNoTensor && !is_written_[id]; };
    if (std::ranges::none_of(node.outputs, is_free)) return;
    for (TensorId& id : node.outputs) {
      if (is_free(id)) {
        is_written_[id] = true;
      } else if (id != kNoTensor) {
        Tensor unread = graph_.tensors[id];
        unread.name += " (unread)";
        id = static_cast<TensorId>(graph_.tensors.size());
        graph_.tensors.push_back(std::move(unread));
      }
    }
    nodes_.emplace(position, std::move(node));
  }

  void finish() && {
    for (auto& [position, node] : nodes_) graph_.nodes.push_back(std::move(node));
  }

 private:
  Graph& graph_;
  std::vector<bool> is_written_;
  std::multimap<Index, Node> nodes_;
};

void skip_removed_nodes(const std::vector<Site>& sites, const std::vector<bool>& chosen,
                        Graph& graph) {
  std::vector<TensorId> source(graph.tensors.size(), kNoTensor);
  for (std::size_t site = 0; site < sites.size(); ++site) {
    if (chosen[site]) source[sites[site].outputs[0]] = sites[site].passes_on;
  }
  for (Node& node : graph.nodes) {
    for (TensorId& id : node.inputs) {
      while (id != kNoTensor && source[id] != kNoTensor) id = source[id];
    }
  }
}

/// A Shape node would keep alive a tensor that nothing else reads, so the node is dropped and its
/// output stays as a constant.
void remove_stale_constants(Graph& graph) {
  Graph computed{.tensors = graph.tensors, .nodes = graph.nodes, .outputs = graph.outputs};
  std::erase_if(computed.nodes, [&](const Node& node) { return is_constant(graph, node); });
  remove_dead_nodes(computed);
  const Links links(graph);
  const Links alive(computed);
  std::erase_if(graph.nodes, [&](const Node& node) {
    return is_constant(graph, node) && std::ranges::any_of(reads_of(node), [&](TensorId id) {
             return !graph.tensors[id].data && links.producer[id] >= 0 && alive.producer[id] < 0;
           });
  });
}

}  // namespace

Graph with_sites(const Graph& given, const std::vector<Site>& sites,
                 const std::vector<bool>& chosen, Graph rewritten) {
  const Index last = std::ssize(given.nodes);
  Writers writers(rewritten);
  for (Node& node : std::exchange(rewritten.nodes, {})) writers.offer(std::move(node), last);
  for (Index index = std::ssize(sites) - 1; index >= 0; --index) {
    const Site& site = sites[index];
    const Index origin = site.originals.back().origin;
    const auto is_output = [&](TensorId id) { return std::ranges::count(site.outputs, id) > 0; };
    // A site that is not chosen still offers its inner nodes, since a later site may read them.
    for (const Node& node : site.replacement) {
      if (chosen[index] || std::ranges::none_of(node.outputs, is_output))
        writers.offer(node, origin < 0 ? last : origin);
    }
  }
  for (const Node& node : given.nodes) writers.offer(node, node.origin < 0 ? last : node.origin);
  std::move(writers).finish();
  skip_removed_nodes(sites, chosen, rewritten);
  sort_nodes(rewritten);
  remove_stale_constants(rewritten);
  remove_dead_nodes(rewritten);
  annotate_quantization(rewritten);
  return rewritten;
}

Graph with_only(const Graph& given, const Respelled& source, std::vector<bool> chosen,
                Graph built) {
  if (std::ranges::count(chosen, false) == 0) return built;
  const Links before(source.graph);
  const Links after(built);
  const auto is_rewritten = [&](TensorId id) {
    if (id == kNoTensor) return false;
    if (id >= std::ssize(before.producer)) return true;
    return before.producer[id] >= 0 &&
           (after.producer[id] < 0 ||
            built.nodes[after.producer[id]].name != source.graph.nodes[before.producer[id]].name);
  };
  const auto writes_rewritten = [&](const Node& node) {
    return std::ranges::any_of(node.outputs, is_rewritten);
  };
  for (std::size_t site = 0; site < chosen.size(); ++site)
    chosen[site] =
        chosen[site] || std::ranges::any_of(source.sites[site].replacement, writes_rewritten);
  std::vector<Node> lowered;
  std::ranges::copy_if(built.nodes, std::back_inserter(lowered), writes_rewritten);
  built.nodes = std::move(lowered);
  return with_sites(given, source.sites, chosen, std::move(built));
}

}  // namespace wavefold
