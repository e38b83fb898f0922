#include "stream/spans.h"

#include <algorithm>

#include "graph/partition.h"

namespace wavefold {
namespace {

// A multiple of this length fits many layouts with no tail.
constexpr Index kRoundestLength = 256;

/// The span, made slightly longer so that a larger power of two divides its size.
Span rounded(Span span) {
  Index unit = kRoundestLength;
  while (unit > 8 && round_up(span.size(), unit) > span.size() + (span.size() / 32)) unit /= 2;
  return {span.begin, span.begin + round_up(span.size(), unit)};
}

}  // namespace

Taps reach_of(const Region& region, const Step& step) {
  Taps taps = taps_of(step);
  const auto* pad = step.as<Retime>();
  if (pad == nullptr || pad->mode == "constant") return taps;
  const Index distance = pad->mode == "reflect" ? 2 : 1;
  const Index back = distance * std::max<Index>(padding_after(region, step), 0);
  taps.offset -= back;
  taps.count += back + (distance * std::max<Index>(pad->delay, 0));
  return taps;
}

Spans stream_spans(const Network& network, Index hops) {
  const Region& region = network.region;
  std::vector<Index> earliest(region.signals.size());
  for (const Step& step : region.steps) {
    const Taps taps = reach_of(region, step);
    // A sample must also wait until it is certain that the signal is long enough to have it.
    Index& delay = earliest[step.output];
    delay = std::max<Index>(-length_at(network.timing.laws[step.output], Index{0}), 0);
    for (const SignalId input : step.inputs)
      delay =
          std::max(delay, floor_div(taps.last() + (taps.upsample * earliest[input]), taps.stride));
  }
  // A short branch is delayed at its start, where it shares the state of a longer branch. A delay
  // at its end would need state of its own.
  std::vector<Index> delays(region.signals.size(), std::numeric_limits<Index>::max());
  for (const Port& exit : region.exits) delays[exit.signal] = earliest[exit.signal];
  for (auto step = region.steps.rbegin(); step != region.steps.rend(); ++step) {
    const Taps taps = reach_of(region, *step);
    const Index latest =
        floor_div((taps.stride * (delays[step->output] + 1)) - taps.last() - 1, taps.upsample);
    for (const SignalId input : step->inputs) {
      // In a causal network no signal is delayed, so no signal needs a mask at its start.
      const bool is_causal = delays[step->output] == 0;
      delays[input] = std::min(delays[input], is_causal ? earliest[input] : latest);
    }
  }
  for (const Port& entry : region.entries) delays[entry.signal] = 0;
  Spans spans;
  for (std::size_t id = 0; id < delays.size(); ++id)
    spans.push_back(Span{0, hops * network.timing.per_hop[id]}.shifted(-delays[id]));
  return spans;
}

Spans window_spans(const Network& network, Index hops) {
  const Region& region = network.region;
  Spans spans(region.signals.size());
  for (const Port& exit : region.exits)
    spans[exit.signal] = {0, hops * network.timing.per_hop[exit.signal]};
  Partition stages(region.signals.size());
  for (auto step = region.steps.rbegin(); step != region.steps.rend(); ++step) {
    const Taps taps = reach_of(region, *step);
    Span read = samples_read(taps, spans[step->output]);
    read.end = std::max(read.end, read.begin + 1);
    for (const SignalId input : step->inputs) {
      spans[input] = spans[input].with(read);
      if (taps.stride * taps.upsample == 1) stages.join(input, step->output);
    }
  }
  // Signals of one rate get one span, so that they share a layout and no crop lies between them.
  // Their edges then hold wrong samples, which an op such as Log or Div could turn into NaN, so a
  // region with such an op keeps separate spans.
  const bool has_poles = std::ranges::any_of(region.steps, may_leave_its_domain);
  if (has_poles) stages = Partition(spans.size());
  for (const Port& entry : region.entries) {
    for (const Terminal& input : network.inputs) {
      if (input.tensor == entry.tensor) stages.join(input.signal, entry.signal);
    }
  }
  for (Index id = 0; id < std::ssize(spans); ++id)
    spans[stages.find(id)] = spans[stages.find(id)].with(spans[id]);
  for (Index id = std::ssize(spans) - 1; id >= 0; --id)
    spans[id] = has_poles ? spans[stages.find(id)] : rounded(spans[stages.find(id)]);
  return spans;
}

Spans whole_spans(const Network& network, Index clock_length) {
  Spans spans;
  for (const Law& law : network.timing.laws) spans.push_back({0, length_at(law, clock_length)});
  return spans;
}

}  // namespace wavefold
