#include "stream/whole_network.h"

#include <algorithm>

#include "graph/ops.h"
#include "graph/print.h"
#include "respell/respell.h"
#include "stream/batch_first.h"
#include "timeline/planes.h"
#include "timeline/windows.h"

namespace wavefold {
namespace {

[[noreturn]] void refuse(const std::string& layer, const std::string& reason) {
  throw InputError("'" + short_name(layer) + "' cannot stream: " + reason +
                   "; cut the model ahead of it or after it, with --outputs or --inputs");
}

bool leaves_at(const Graph& read, const Links& links, const Region& region, TensorId output) {
  return std::ranges::any_of(region.exits, [&](const Port& exit) {
    const auto edge = output_edge(read, links, exit, region.signals[exit.signal]);
    return edge && edge->tensor == output;
  });
}

/// Names the layer that is most to blame where no region spans the model.
[[noreturn]] void refuse_parted(const Graph& read, Timeline timeline) {
  const Links links(read);
  const auto is_of = [&](const std::function<bool(const Node&)>& is_meant) {
    return [&read, is_meant](const Refusal& refusal) {
      const auto node = std::ranges::find(read.nodes, refusal.layer, &Node::layer);
      return node != read.nodes.end() && is_meant(*node);
    };
  };
  const auto is_only_measured = [&](const Node& node) {
    const auto measures = [&](std::int32_t reader) { return is_op(read.nodes[reader], "Shape"); };
    const TensorId id = node.outputs.at(0);
    return id != kNoTensor && !links.is_output[id] &&
           std::ranges::all_of(links.readers[id], measures);
  };
  std::erase_if(timeline.refusals, is_of([&](const Node& node) {
                  return keeps_order(read, node) || is_only_measured(node);
                }));
  // A recurrent layer is blamed first, since the Transposes around it are refused only because the
  // layer is.
  std::ranges::stable_partition(timeline.refusals, is_of([](const Node& node) {
                                  return op_of(node).family == Family::Recurrent;
                                }));
  if (!timeline.refusals.empty()) refuse(timeline.refusals[0].layer, timeline.refusals[0].reason);
  if (timeline.regions.empty())
    throw InputError("the model has no convolution along time to stream");
  for (const Region& region : timeline.regions) {
    for (const Port& entry : region.entries) {
      if (!input_edge(read, links, entry, region.signals[entry.signal]))
        refuse(entry.layer, "it reads a signal that does not come sample by sample from an input");
    }
  }
  const auto stray = std::ranges::find_if(read.outputs, [&](TensorId output) {
    return !leaves_at(read, links, timeline.regions[0], output);
  });
  const TensorId id = stray == read.outputs.end() ? read.outputs.at(0) : *stray;
  const std::string& name = read.tensors[id].name;
  throw InputError(
      "'" + short_name(links.producer[id] < 0 ? name : read.nodes[links.producer[id]].layer) +
      "' cannot stream: not every output comes from one network along time, and '" + name +
      "' does not; choose with --outputs");
}

/// The one region of a model that can stream. `read` becomes the graph that it was read from.
Region whole_region(const OpenModel& model, Graph& read, Precision precision) {
  remove_dead_nodes(read);
  read = respelled_for_any_length(read, precision);
  put_batch_first(read);
  Timeline timeline = find_regions_with_planes(read, std::bind_front(&OpenModel::time_axis, &model),
                                               precision, {}, Recurrence::InRegions);
  for (const Region& region : timeline.regions) {
    for (const Step& step : region.steps) {
      if (step.as<NormalizeTime>() != nullptr)
        refuse(step.layer, "it is a norm over time, which needs the whole signal");
      if (const std::string why = why_not_at_any_length(region, step); !why.empty())
        refuse(step.layer, why);
    }
  }
  const Links links(read);
  const auto is_whole = [&](const Region& region) {
    const auto is_input = [&](const Port& entry) {
      return input_edge(read, links, entry, region.signals[entry.signal]).has_value();
    };
    const auto is_given = [&](TensorId output) { return leaves_at(read, links, region, output); };
    return std::ranges::all_of(region.entries, is_input) &&
           std::ranges::all_of(read.outputs, is_given) &&
           region.exits.size() == read.outputs.size();
  };
  const auto whole = std::ranges::find_if(timeline.regions, is_whole);
  if (whole != timeline.regions.end()) return std::move(*whole);

  refuse_parted(read, std::move(timeline));
}

/// The first layer whose behaviour differs among the lengths at which `where` is 1.
std::optional<Refusal> first_by_length(const OpenModel& model, const Length& where) {
  Graph live = model.graph;
  remove_dead_nodes(live);
  for (const Node& node : live.nodes) {
    // Arithmetic on lengths is checked at the layer that reads its result.
    if (node.outputs[0] != kNoTensor && model.is_from_length[node.outputs[0]]) continue;
    if (std::string why = model.why_by_length(node, where); !why.empty())
      return Refusal{node.layer, std::move(why)};
  }
  return std::nullopt;
}

/// Which tensors depend on the network's input signals, or on their length.
std::vector<bool> depends_on_time(const OpenModel& model, const Network& network) {
  std::vector<bool> depends(model.graph.tensors.size());
  for (const Terminal& input : network.inputs) depends[input.tensor] = true;
  for (const Node& node : model.graph.nodes) {
    const bool is_reached = std::ranges::any_of(
        reads_of(node), [&](TensorId id) { return depends[id] || model.varies(id); });
    for (const TensorId id : node.outputs) {
      if (id != kNoTensor) depends[id] = is_reached && !model.graph.tensors[id].data;
    }
  }
  return depends;
}

void require_steady_side_inputs(const OpenModel& model, const Network& network) {
  const std::vector<bool> depends = depends_on_time(model, network);
  for (const Step& step : network.region.steps) {
    for (const TensorId id : side_inputs(step)) {
      if (model.varies(id) && !model.graph.tensors[id].data)
        refuse(step.layer, "it reads a value that depends on the signal's whole length");
      if (id < std::ssize(depends) && depends[id])
        refuse(step.layer, "it reads a statistic of the whole signal");
    }
  }
}

}  // namespace

Network network_to_stream(const OpenModel& model, Precision precision) {
  Graph read = model.graph;
  const Region region = whole_region(model, read, precision);
  const auto by_length = first_by_length(model, 1);
  auto found = network_of(model, read, region, std::vector(model.graph.nodes.size(), true),
                          by_length ? Extent::WholeModelInHops : Extent::WholeModel);
  if (const auto* reason = std::get_if<std::string>(&found)) refuse(region.steps[0].layer, *reason);
  Network& network = std::get<Network>(found);
  if (by_length) {
    const Length clock = model.size(network.clock().tensor, network.clock().time_axis);
    const Length on_hop =
        is_equal(floor_mod(clock, network.timing.hop), network.timing.remainder.value_or(0));
    if (const auto refusal = first_by_length(model, on_hop))
      refuse(refusal->layer, refusal->reason);
  }
  require_steady_side_inputs(model, network);
  const auto in_order_of = [](const std::vector<TensorId>& ids, std::vector<Terminal>& terminals) {
    std::ranges::stable_sort(
        terminals, {}, [&](const Terminal& each) { return std::ranges::find(ids, each.tensor); });
  };
  in_order_of(model.graph.inputs, network.inputs);
  in_order_of(model.graph.outputs, network.outputs);
  return std::move(network);
}

}  // namespace wavefold
