#include "search/one_chunk.h"

#include <algorithm>

#include "lower/lowering.h"

namespace wavefold {

std::vector<bool> steps_in_chunks(const Region& region) {
  std::vector<bool> is_of_chunk(region.signals.size());
  for (std::size_t id = 0; id < is_of_chunk.size(); ++id) {
    if (const SignalId first = region.signals[id].copy_of; first >= 0)
      is_of_chunk[id] = is_of_chunk[first] = true;
  }
  std::vector<bool> inside;
  inside.reserve(region.steps.size());
  for (const Step& step : region.steps)
    inside.push_back(is_of_chunk[step.output] && is_of_chunk[step.inputs[0]]);
  return inside;
}

Graph one_chunk_of(const Graph& source, const RegionPlan& plan) {
  const Region& region = plan.staged->region;
  const std::vector<bool> inside = steps_in_chunks(region);
  Graph graph{.opset = source.opset, .tensors = source.tensors};
  Builder builder(graph, marked_names(source));
  Lowering lowering(graph, builder, plan);
  for (Index index = 0; index < std::ssize(inside); ++index) {
    const SignalId output = region.steps[index].output;
    if (!inside[index] || region.signals[output].copy_of >= 0) continue;
    lowering.write(index);
    if (std::ranges::none_of(plan.staged->uses.readers[output],
                             [&](Index reader) { return inside[reader]; }))
      graph.outputs.push_back(lowering.as_joined(output));
  }
  const Links links(graph);
  for (TensorId id = 0; id < std::ssize(links.readers); ++id) {
    if (links.producer[id] >= 0 || links.readers[id].empty() || graph.tensors[id].data) continue;
    const Shape shape = builder.shape(id);
    if (id < std::ssize(source.tensors)) {
      graph.inputs.push_back(id);
      continue;
    }
    // In the whole model the signal arrives channel-last, so its change of layout must cost
    // nothing.
    graph.inputs.push_back(
        builder.placeholder(builder.type(id), {shape[0], shape[2], shape[3], shape[1]}, {}));
    builder.transpose(graph.inputs.back(), kChannelsFirst);
    graph.nodes.back().outputs = {id};
  }
  sort_nodes(graph);
  remove_dead_nodes(graph);
  return graph;
}

}  // namespace wavefold
