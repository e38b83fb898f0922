#include "search/regions.h"

#include <set>

#include "graph/patterns.h"
#include "lower/without_where.h"
#include "search/precision.h"
#include "timeline/project_vectors.h"

namespace wavefold {

Timeline regions_for(const Graph& graph, const Options& options, Precision precision) {
  std::vector<bool> left_alone = nodes_matching(graph, options.leave_alone);
  std::set<std::string> risky;
  const std::vector<bool> has_poles =
      has_where(options, precision) ? std::vector<bool>() : nodes_with_poles(graph);
  for (std::size_t node = 0; node < has_poles.size(); ++node) {
    if (has_poles[node] && !left_alone[node]) risky.insert(graph.nodes[node].layer);
    left_alone[node] = left_alone[node] || has_poles[node];
  }
  Timeline timeline = find_regions(graph, precision, left_alone);
  if (precision == Precision::Float16) project_vectors(timeline.regions, graph, left_alone);
  for (Refusal& refusal : timeline.refusals) {
    if (risky.contains(refusal.layer))
      refusal.reason = "it can make an infinity, and this chip has no Where to remove that with";
  }
  return timeline;
}

std::string to_string(const Graph& graph, const Timeline& timeline) {
  std::string text;
  for (const Region& region : timeline.regions) {
    text += "region of " + std::to_string(region.steps.size()) + " steps:";
    for (const std::int32_t node : region.nodes) text += " " + graph.nodes[node].layer;
    text += '\n';
  }
  for (const Refusal& refusal : timeline.refusals)
    text += "left alone: " + refusal.layer + ", since " + refusal.reason + "\n";
  return text;
}

}  // namespace wavefold
