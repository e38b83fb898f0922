#include "package/cpu_work.h"

#include <algorithm>

#include "graph/ops.h"

namespace wavefold {
namespace {

/// Products and unusual ops come first, since they say most about what the layers do.
std::vector<std::string> op_types(const Graph& graph, const Group& nodes) {
  std::map<std::string, Index> counts;
  for (const std::int32_t node : nodes) ++counts[graph.nodes[node].op];
  std::vector<std::string> ops;
  ops.reserve(counts.size());
  for (const auto& [op, count] : counts) ops.push_back(op);
  std::ranges::stable_sort(ops, std::greater(), [&](const std::string& name) {
    const Op& op = op_named(name);
    const bool multiplies = op.family == Family::Convolution || op.family == Family::MatMul ||
                            op.family == Family::Recurrent;
    return std::tuple(multiplies, op.family == Family::Unknown, counts[name]);
  });
  return ops;
}

}  // namespace

std::vector<CpuWork> work_on_cpu(const OpenModel& model, const std::vector<CpuNodes>& parts,
                                 const std::function<std::string(std::int32_t)>& why) {
  const Graph& graph = model.graph;
  std::map<std::string, Group> by_reason;
  for (const CpuNodes& part : parts) {
    for (const std::int32_t node : part.nodes) {
      if (!model.is_steady(graph.nodes[node]) && !model.follows_from_lengths(graph.nodes[node]))
        by_reason[why(node)].push_back(node);
    }
  }
  const double total = std::max(model.work_in(Marks(graph.nodes.size(), true)), 1.0);
  const auto work_of = [&](std::int32_t node) { return macs(graph, graph.nodes[node]); };
  std::vector<CpuWork> found;
  for (const auto& [reason, nodes] : by_reason) {
    CpuWork work{reason, graph.nodes[std::ranges::max(nodes, {}, work_of)].layer, std::ssize(nodes),
                 op_types(graph, nodes)};
    for (const std::int32_t node : nodes) work.share += static_cast<double>(work_of(node)) / total;
    found.push_back(std::move(work));
  }
  std::ranges::stable_sort(found, std::greater(),
                           [](const CpuWork& own) { return std::pair(own.share, own.layers); });
  return found;
}

}  // namespace wavefold
