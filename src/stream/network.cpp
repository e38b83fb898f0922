#include "stream/network.h"

#include <algorithm>
#include <numeric>

#include "timeline/simplify.h"
#include "timeline/windows.h"

namespace wavefold {
namespace {

// Each padded sample takes a few ops, since only a mask says where the signal's end is.
constexpr Index kMostCopiedSamples = 64;

/// Merges duplicate activations. Exporters repeat an activation for each branch that reads it, and
/// each copy would get its own state.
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

/// Makes a terminal of each port. The terminal is the model's own input or output if, at every
/// length, that tensor differs from the port's tensor only in axes of size 1. A stream must use the
/// model's own tensor, and keeps the time axis even at a length of 1.
void add_terminals(const OpenModel& model, const Graph& read, Extent extent, Network& network) {
  const Links links(read);
  const auto terminal = [&](const Port& port, const std::optional<Edge>& edge) {
    const auto at = [&](TensorId id) {
      const Signal& signal = network.region.signals[port.signal];
      const Index axis = edge_at(*network.source, id, port, signal).time_axis;
      return Terminal{port.signal, id, axis, port.channels_last, port.bins_last};
    };
    const Terminal inner = at(port.tensor);
    if (!edge) return inner;
    const Terminal outer = at(edge->tensor);
    const Shape open = model.lengths.open_axes(outer.tensor);
    const bool is_same =
        extent != Extent::Stretch ||
        ((open.empty() || open == Shape{outer.time_axis}) &&
         model.size(outer.tensor, outer.time_axis) == model.size(inner.tensor, inner.time_axis));
    return is_same ? outer : inner;
  };
  for (const Port& entry : network.region.entries) {
    const Signal& signal = network.region.signals[entry.signal];
    network.inputs.push_back(terminal(entry, input_edge(read, links, entry, signal)));
  }
  for (const Port& exit : network.region.exits) {
    const Signal& signal = network.region.signals[exit.signal];
    network.outputs.push_back(terminal(exit, output_edge(read, links, exit, signal)));
  }
}

/// Checks each input's length against its law. False if an axis other than time is sure to vary.
bool prove_laws(const OpenModel& model, Network& network) {
  const Timing& timing = network.timing;
  const Length clock = model.size(network.clock().tensor, network.clock().time_axis);
  const Length is_long_enough = is_positive(clock - timing.shortest + 1);
  const auto first = clock.varies() ? clock.first_positive() : std::nullopt;
  const bool may_be_empty = is_positive(1 - clock) != 0;
  network.shortest_taken = is_long_enough == 1 ? timing.shortest
                           : may_be_empty      ? 0
                                               : clock.at(first.value_or(0));
  // An input that may be a vector or a signal is read as a signal, and the fallback takes a vector.
  const auto may_be_a_vector = [](const Symbol& own) {
    return own.may_be_one && (!own.bound || own.bound->varies());
  };
  network.inputs_follow_laws =
      network.inputs.size() == 1 || std::ranges::none_of(model.lengths.symbols, may_be_a_vector);
  for (const Terminal& input : network.inputs) {
    const Length surplus =
        model.size(input.tensor, input.time_axis) - length_at(timing.laws[input.signal], clock);
    network.inputs_follow_laws &= surplus * is_long_enough == 0;
    for (const Index axis : model.lengths.open_axes(input.tensor)) {
      if (axis == input.time_axis) continue;
      // Behind an op with no rule, even a batch of 1 is a symbol, which the runtime then checks.
      const Length size = model.size(input.tensor, axis);
      if (!size.is_symbol() || model.lengths.symbols[size.symbol()].is_input) return false;
      network.inputs_follow_laws = false;
    }
  }
  return true;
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

std::vector<std::string> Network::convs() const {
  std::vector<std::string> layers;
  for (const Step& step : region.steps) {
    if (step.as<Convolve>() != nullptr) layers.push_back(step.layer);
  }
  return layers;
}

Clock Network::described_clock() const {
  return {.name = source->tensors[clock().tensor].name,
          .axis = clock().time_axis,
          .hop = timing.hop,
          .remainder = timing.remainder,
          .shortest = timing.shortest,
          .empty_below = std::min(shortest_taken, timing.shortest)};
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

std::variant<Network, std::string> network_of(const OpenModel& model, const Graph& read,
                                              Region region,
                                              const std::vector<bool>& may_lie_beside,
                                              Extent extent) {
  merge_repeated_activations(region);
  const auto timing = find_timing(region, extent == Extent::WholeModelInHops);
  if (!timing) return "its branches change the sample rate by different or extreme factors";
  Graph source = model.graph;
  // `read` may have weights that the model's graph lacks.
  source.tensors.insert(source.tensors.end(), read.tensors.begin() + std::ssize(source.tensors),
                        read.tensors.end());
  Network network{.source = std::make_shared<const Graph>(std::move(source)), .timing = *timing};
  network.beside = nodes_beside(*network.source, region, may_lie_beside);
  network.region = std::move(region);
  add_terminals(model, read, extent, network);
  if (!prove_laws(model, network)) return "an axis that it does not slide along is open";
  return network;
}

}  // namespace wavefold
