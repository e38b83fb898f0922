// How a model's inputs and outputs relate along time.
#pragma once

#include "timeline/region.h"

namespace wavefold {

/// An input or output of the model that holds a region's signal, apart from axes of size 1 and
/// quantization.
struct Edge {
  TensorId tensor = kNoTensor;
  Index time_axis = 0;
};

/// Whether the node only adds or drops axes of size 1, rounds, or changes the type.
bool keeps_order(const Graph& graph, const Node& node);

/// `id` holds the port's signal, in the port's order.
Edge edge_at(const Graph& graph, TensorId id, const Port& port, const Signal& signal);

std::optional<Edge> input_edge(const Graph& graph, const Links& links, const Port& entry,
                               const Signal& signal);
std::optional<Edge> output_edge(const Graph& graph, const Links& links, const Port& exit,
                                const Signal& signal);

/// The hop and context of each output that one region computes from the model's inputs.
std::vector<Window> find_windows(const Graph& graph, const std::vector<Region>& regions);

/// The inputs that are too short to serve as a window, since all their samples would be context.
std::vector<std::string> inputs_within_context(const Graph& graph,
                                               const std::vector<Window>& windows);

}  // namespace wavefold
