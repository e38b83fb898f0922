#include "edges/edges.h"

#include "edges/channels_last.h"
#include "graph/patterns.h"
#include "respell/respell.h"
#include "stream/state.h"
#include "timeline/find_regions.h"

namespace wavefold {

Graph adapt_edges(Graph graph, const Options& options, Precision precision, Result& result) {
  result.state = find_state(graph);
  if (options.repack_state) result.state = repack_state(graph, result.state);
  if (!options.channels_last) return graph;
  // A state must keep the same axes on its way in and out, and the runtime makes the mask.
  std::set<std::string> kept{std::string(kMaskInput)};
  for (const StatePair& pair : result.state) kept.insert({pair.input, pair.output});
  // A respelling can bring an input or an output into a region.
  const Graph respelled = respell(graph, options, precision).graph;
  const Timeline timeline =
      find_regions(respelled, precision, nodes_matching(respelled, options.leave_alone));
  result.moved_axes = move_channels_last(graph, timeline.regions, kept);
  return graph;
}

}  // namespace wavefold
