#include "stream/network.h"

#include <algorithm>
#include <numeric>

#include "graph/ops.h"
#include "graph/tidy.h"
#include "stream/batch_first.h"
#include "timeline/context.h"
#include "timeline/find_regions.h"
#include "timeline/simplify.h"
#include "timeline/windows.h"

namespace wavefold {
namespace {

constexpr const char* kChangesWithLength = "what it pads or crops changes with the signal's length";

// Each padded sample takes a few ops, since only a mask says where the signal's end is.
constexpr Index kMostCopiedSamples = 64;

bool does_the_same(const Step& a, const Step& b) {
  const auto key = [](const Step& step) {
    const Taps taps = taps_of(step);
    return std::tuple(step.operation.index(), step.inputs, step.output, taps.count, taps.stride,
                      taps.upsample, taps.step, taps.offset);
  };
  return key(a) == key(b);
}

bool follows(const Timing& timing, const Region& region, const Region& other) {
  if (region.signals.size() != other.signals.size() ||
      !std::ranges::equal(region.steps, other.steps, does_the_same))
    return false;
  const Index clock = other.signals[timing.clock].length;
  for (std::size_t id = 0; id < region.signals.size(); ++id) {
    if (other.signals[id].channels != region.signals[id].channels ||
        other.signals[id].length != length_at(timing.laws[id], clock)) {
      return false;
    }
  }
  return true;
}

/// Exporters repeat an activation for each branch that reads it, and each would get its own state.
void merge_repeated_activations(Region& region) {
  std::vector<SignalId> replacement(region.signals.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  std::multimap<SignalId, const Step*> readers;
  for (const Step& step : region.steps) {
    const auto* map = step.as<Elementwise>();
    if (map == nullptr || map->operands.size() != 1) continue;
    const SignalId input = replacement[step.inputs[0]];
    for (auto [seen, end] = readers.equal_range(input); seen != end; ++seen) {
      const Step& earlier = *seen->second;
      const Elementwise& other = *earlier.as<Elementwise>();
      if (other.op == map->op && other.attributes == map->attributes &&
          region.signals[earlier.output].grid == region.signals[step.output].grid) {
        replacement[step.output] = replacement[earlier.output];
      }
    }
    readers.emplace(input, &step);
  }
  replace_signals(region, replacement);
}

void add_terminals(const Graph& read, Network& network) {
  const Links links(read);
  const auto terminal = [&](const Port& port, TensorId id) {
    const Edge edge = edge_at(*network.source, id, port, network.region.signals[port.signal]);
    return Terminal{port.signal, id, edge.time_axis, port.channels_last};
  };
  for (const Port& entry : network.region.entries) {
    const auto edge = input_edge(read, links, entry, network.region.signals[entry.signal]);
    network.inputs.push_back(terminal(entry, edge ? edge->tensor : entry.tensor));
  }
  for (const Port& exit : network.region.exits) {
    const auto edge = output_edge(read, links, exit, network.region.signals[exit.signal]);
    network.outputs.push_back(terminal(exit, edge ? edge->tensor : exit.tensor));
  }
}

Graph nodes_beside(const Graph& graph, const Region& region, const std::vector<bool>& allowed) {
  const Links links(graph);
  std::vector<TensorId> computed;
  std::vector<TensorId> given;
  for (const Step& step : region.steps) {
    for (const TensorId id : side_inputs(step)) {
      if (graph.tensors[id].data) continue;
      (links.producer[id] >= 0 && allowed[links.producer[id]] ? computed : given).push_back(id);
    }
  }
  Graph beside = cut_out(graph, allowed, std::move(computed));
  beside.outputs.clear();
  for (const TensorId id : given) {
    if (std::ranges::count(beside.inputs, id) == 0) beside.inputs.push_back(id);
  }
  return beside;
}

[[noreturn]] void refuse(const std::string& layer, const std::string& reason) {
  throw InputError("'" + layer + "' cannot stream: " + reason +
                   "; cut the model ahead of it or after it, with --outputs or --inputs");
}

/// The one region of a model that can stream. `read` becomes the graph that it was read from.
Region whole_region(Graph& read, Precision precision) {
  remove_dead_nodes(read);
  // Tidying would write a pool's padding for this one length.
  std::vector<bool> is_pool;
  is_pool.reserve(read.nodes.size());
  for (const Node& node : read.nodes) is_pool.push_back(op_of(node).family == Family::Pool);
  tidy(read, is_pool);
  put_batch_first(read);
  Timeline timeline = find_regions(read, precision, {}, Recurrence::InRegions);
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
    const auto leaves_at = [&](TensorId output) {
      return std::ranges::any_of(region.exits, [&](const Port& exit) {
        const auto edge = output_edge(read, links, exit, region.signals[exit.signal]);
        return edge && edge->tensor == output;
      });
    };
    return std::ranges::all_of(region.entries, is_input) &&
           std::ranges::all_of(read.outputs, leaves_at) &&
           region.exits.size() == read.outputs.size();
  };
  const auto whole = std::ranges::find_if(timeline.regions, is_whole);
  if (whole != timeline.regions.end()) return std::move(*whole);

  std::erase_if(timeline.refusals, [&](const Refusal& refusal) {
    const auto node = std::ranges::find(read.nodes, refusal.layer, &Node::layer);
    return node != read.nodes.end() && keeps_order(read, *node);
  });
  // The Transposes around a recurrent layer are refused only because it is.
  std::ranges::stable_partition(timeline.refusals, [&](const Refusal& refusal) {
    const auto node = std::ranges::find(read.nodes, refusal.layer, &Node::layer);
    return node != read.nodes.end() && op_of(*node).family == Family::Recurrent;
  });
  if (!timeline.refusals.empty()) refuse(timeline.refusals[0].layer, timeline.refusals[0].reason);
  if (timeline.regions.empty())
    throw InputError("the model has no convolution along time to stream");
  for (const Port& entry : timeline.regions[0].entries) {
    if (!input_edge(read, links, entry, timeline.regions[0].signals[entry.signal]))
      refuse(entry.layer, "it reads a signal that does not come sample by sample from an input");
  }
  throw InputError("not every output comes from one network along time; choose with --outputs");
}

/// Which tensors depend on the network's input signals, or on their length.
std::vector<bool> depends_on_time(const Pinned& model, const Network& network) {
  std::vector<bool> depends(model.varies.size());
  for (const Terminal& input : network.inputs) depends[input.tensor] = true;
  for (const Node& node : model.first().nodes) {
    const bool is_reached = std::ranges::any_of(
        reads_of(node), [&](TensorId id) { return depends[id] || model.varies[id]; });
    for (const TensorId id : node.outputs) {
      if (id != kNoTensor) depends[id] = is_reached && !model.first().tensors[id].data;
    }
  }
  return depends;
}

}  // namespace

const Terminal& Network::clock() const {
  return *std::ranges::find(inputs, timing.clock, &Terminal::signal);
}

bool Network::has_norm_over_time() const {
  return std::ranges::any_of(region.steps,
                             [](const Step& step) { return step.as<NormalizeTime>() != nullptr; });
}

bool Network::is_recurrent() const {
  return std::ranges::any_of(region.steps,
                             [](const Step& step) { return step.as<Recur>() != nullptr; });
}

std::string why_not_at_any_length(const Region& region, const Step& step) {
  if (step.as<ReduceTime>() != nullptr || region.signals[step.output].length == 1)
    return "it reduces the whole signal to one sample";
  if (step.as<JoinTime>() != nullptr || has_past(step)) return "it joins signals along time";
  if (step.as<NormalizeTime>() != nullptr && region.signals[step.inputs[0]].grid)
    return "it is a quantized norm over time, and the model has no scales for a masked one";
  const auto* pad = step.as<Retime>();
  if (pad != nullptr && pad->mode != "constant" &&
      std::max(pad->delay, padding_after(region, step)) > kMostCopiedSamples) {
    return "it copies over " + std::to_string(kMostCopiedSamples) + " samples into its padding";
  }
  return "";
}

std::variant<Network, std::string> network_of(const Pinned& model, const Graph& read,
                                              std::vector<Region> regions,
                                              const std::vector<bool>& may_lie_beside) {
  Region& region = regions.front();
  const auto as_read = find_timing(region);
  if (!as_read) return "its branches change the sample rate by different or extreme factors";
  const auto is_explained = [&](const Region& other) { return follows(*as_read, region, other); };
  const bool whole_hops = !std::ranges::all_of(regions, is_explained);
  // A form that breaks the laws may only lie off the hop, and then another must show them to hold
  // on it.
  const auto clock_of = [&](const Region& own) {
    return std::ssize(own.signals) > as_read->clock ? own.signals[as_read->clock].length : 0;
  };
  const Timing on_hops = *find_timing(region, true);
  Index confirmations = 0;
  bool is_refuted = false;
  for (const Region& other : regions) {
    const Index further = clock_of(other) - clock_of(region);
    if (further == 0 || further % as_read->hop != 0) continue;
    ++confirmations;
    is_refuted |= !follows(on_hops, region, other);
  }
  if (is_refuted || (whole_hops && confirmations == 0)) return kChangesWithLength;

  merge_repeated_activations(region);
  Graph source = model.first();
  // Tidying may have added weights.
  source.tensors.insert(source.tensors.end(), read.tensors.begin() + std::ssize(source.tensors),
                        read.tensors.end());
  Network network{.source = std::make_shared<const Graph>(std::move(source)),
                  .timing = *find_timing(region, whole_hops)};
  network.beside = nodes_beside(*network.source, region, may_lie_beside);
  network.region = std::move(region);
  add_terminals(read, network);
  return network;
}

Network network_to_stream(const Pinned& model, Precision precision) {
  Graph read = model.first();
  std::vector<Region> regions{whole_region(read, precision)};
  for (std::size_t form = 1; form < model.forms.size(); ++form) {
    Graph other = model.forms[form];
    regions.push_back(whole_region(other, precision));
  }
  std::string suspect = regions[0].steps[0].layer;
  for (Index index = std::ssize(model.by_length) - 1; index >= 0; --index) {
    if (model.by_length[index] != ByLength::No) suspect = model.first().nodes[index].layer;
    if (model.by_length[index] == ByLength::Limits)
      refuse(suspect, "it cuts a signal off at a fixed length");
  }
  auto found =
      network_of(model, read, std::move(regions), std::vector(model.first().nodes.size(), true));
  if (const auto* reason = std::get_if<std::string>(&found)) refuse(suspect, *reason);
  Network& network = std::get<Network>(found);
  const auto in_order_of = [](const std::vector<TensorId>& ids, std::vector<Terminal>& terminals) {
    std::ranges::stable_sort(
        terminals, {}, [&](const Terminal& each) { return std::ranges::find(ids, each.tensor); });
  };
  in_order_of(model.first().inputs, network.inputs);
  in_order_of(model.first().outputs, network.outputs);
  const std::vector<bool> depends = depends_on_time(model, network);
  for (const Step& step : network.region.steps) {
    const auto is_late = [&](TensorId id) { return id < std::ssize(depends) && depends[id]; };
    if (std::ranges::any_of(side_inputs(step), is_late))
      refuse(step.layer, "it reads a statistic of the whole signal");
  }
  return std::move(network);
}

}  // namespace wavefold
