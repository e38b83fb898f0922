#include "timeline/windows.h"

#include <algorithm>
#include <numeric>

#include "graph/ops.h"
#include "graph/print.h"
#include "timeline/context.h"

namespace wavefold {
namespace {

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// The steps that a signal depends on, in order.
std::vector<Index> steps_behind(const Region& region, SignalId signal) {
  std::vector<bool> needed(region.signals.size());
  needed[signal] = true;
  std::vector<Index> steps;
  for (Index index = std::ssize(region.steps) - 1; index >= 0; --index) {
    if (!needed[region.steps[index].output]) continue;
    for (const SignalId input : region.steps[index].inputs) needed[input] = true;
    steps.push_back(index);
  }
  std::ranges::reverse(steps);
  return steps;
}

/// Why windows would be inexact because a step's side input, such as a gain, is computed from the
/// window itself and so differs from window to window. Empty if no side input is.
std::string why_conditioning_varies(const Graph& graph, const Region& region,
                                    const std::vector<Index>& steps,
                                    const std::vector<std::pair<Edge, SignalId>>& inputs) {
  std::vector<bool> varies(graph.tensors.size());
  for (const auto& input : inputs) varies[input.first.tensor] = true;
  const auto any_varies = [&](const std::vector<TensorId>& ids) {
    return std::ranges::any_of(ids, [&](TensorId id) { return varies[id]; });
  };
  for (const Node& node : graph.nodes) {
    if (is_constant(graph, node) || !any_varies(reads_of(node))) continue;
    for (const TensorId id : node.outputs) {
      if (id != kNoTensor) varies[id] = true;
    }
  }
  for (const Index index : steps) {
    const Step& step = region.steps[index];
    if (any_varies(side_inputs(step)))
      return short_name(step.layer) + " reads a statistic of the whole signal";
  }
  return "";
}

void add_windows(const Graph& graph, const Links& links, const Region& region, SignalId signal,
                 Edge output, std::vector<Window>& windows) {
  const std::vector<Index> steps = steps_behind(region, signal);
  const Context context = find_context(region, steps, PieceEnds::AsWritten);
  std::string inexact = context.inexact_because;
  std::vector<std::pair<Edge, SignalId>> inputs;
  for (const Port& entry : region.entries) {
    if (context.of_signal[entry.signal].samples_per_hop == 0) continue;
    if (const auto edge = input_edge(graph, links, entry, region.signals[entry.signal])) {
      inputs.emplace_back(*edge, entry.signal);
    } else if (inexact.empty()) {
      inexact =
          short_name(entry.layer) + (graph.tensors[entry.tensor].data
                                         ? " depends on the position in the signal"
                                         : " reads a signal that is not an input of the model");
    }
  }
  if (inputs.empty()) return;
  if (inexact.empty()) inexact = why_conditioning_varies(graph, region, steps, inputs);

  const Context::Margins& margins = context.of_signal[signal];
  const Index right = ceil_div(margins.right, margins.samples_per_hop);
  // Callers take left + right as the shortest safe window, so it must cover the shortest piece.
  const Index left =
      std::max(ceil_div(margins.left, margins.samples_per_hop), context.shortest_piece - right);
  for (const auto& [edge, input] : inputs) {
    const Index hop = context.of_signal[input].samples_per_hop;
    windows.push_back({.input = graph.tensors[edge.tensor].name,
                       .output = graph.tensors[output.tensor].name,
                       .input_axis = edge.time_axis,
                       .output_axis = output.time_axis,
                       .input_hop = hop,
                       .output_hop = margins.samples_per_hop,
                       .left_context = left * hop,
                       .right_context = right * hop,
                       .inexact_because = inexact});
  }
}

}  // namespace

bool keeps_order(const Graph& graph, const Node& node) {
  const Family family = op_of(node).family;
  const bool picks_one =
      is_op(node, "Gather") && integers_of(graph, input_at(node, 1)).value_or(Shape()).size() == 1;
  if (family != Family::Reshape && family != Family::Rounding && !is_op(node, "Cast") && !picks_one)
    return false;
  if (input_at(node, 0) == kNoTensor || node.outputs.size() != 1 || node.outputs[0] == kNoTensor)
    return false;
  const auto& from = graph.tensors[node.inputs[0]].shape;
  const auto& to = graph.tensors[node.outputs[0]].shape;
  return from && to && without_ones(*from) == without_ones(*to);
}

Edge edge_at(const Graph& graph, TensorId id, const Port& port, const Signal& signal) {
  const Shape& shape = *graph.tensors[id].shape;
  Index later_axes = (port.channels_last && signal.channels > 1 ? 1 : 0) +
                     (port.bins_last && signal.bins > 1 ? 1 : 0);
  Index axis = std::ssize(shape) - 1;
  for (; axis > 0; --axis) {
    if (shape[axis] > 1 && later_axes-- == 0) break;
  }
  return {.tensor = id, .time_axis = axis};
}

std::optional<Edge> input_edge(const Graph& graph, const Links& links, const Port& entry,
                               const Signal& signal) {
  TensorId id = entry.tensor;
  while (links.producer[id] >= 0 && keeps_order(graph, graph.nodes[links.producer[id]])) {
    id = graph.nodes[links.producer[id]].inputs[0];
  }
  if (std::ranges::find(graph.inputs, id) == graph.inputs.end()) return std::nullopt;
  return edge_at(graph, id, entry, signal);
}

std::optional<Edge> output_edge(const Graph& graph, const Links& links, const Port& exit,
                                const Signal& signal) {
  TensorId id = exit.tensor;
  while (!links.is_output[id]) {
    const auto& readers = links.readers[id];
    const auto next = std::ranges::find_if(readers, [&](std::int32_t reader) {
      return keeps_order(graph, graph.nodes[reader]) && graph.nodes[reader].inputs[0] == id;
    });
    if (next == readers.end()) return std::nullopt;
    id = graph.nodes[*next].outputs[0];
  }
  if (signal.length == 1) return std::nullopt;
  return edge_at(graph, id, exit, signal);
}

std::vector<Window> find_windows(const Graph& graph, const std::vector<Region>& regions) {
  const Links links(graph);
  std::vector<Window> windows;
  for (const Region& region : regions) {
    for (const Port& exit : region.exits) {
      if (const auto output = output_edge(graph, links, exit, region.signals[exit.signal])) {
        add_windows(graph, links, region, exit.signal, *output, windows);
      }
    }
  }
  return windows;
}

std::vector<std::string> inputs_within_context(const Graph& graph,
                                               const std::vector<Window>& windows) {
  std::vector<std::string> names;
  for (const TensorId id : graph.inputs) {
    const Tensor& input = graph.tensors[id];
    const auto is_all_context = [&](const Window& window) {
      return window.input == input.name && window.inexact_because.empty() &&
             (*input.shape)[window.input_axis] <= window.left_context + window.right_context;
    };
    if (std::ranges::any_of(windows, is_all_context)) names.push_back(input.name);
  }
  return names;
}

}  // namespace wavefold
