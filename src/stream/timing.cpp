#include "stream/timing.h"

#include <algorithm>
#include <numeric>

#include "timeline/context.h"

namespace wavefold {
namespace {

constexpr Index kLongestClock = Index{1} << 34;

/// `law`, followed by the step (n * multiply + add) / divide.
Law continued(Law law, Index multiply, Index add, Index divide) {
  if (multiply > 1 && law.empty()) law.emplace_back();
  if (multiply > 1) law.back().multiply *= multiply;
  if (!law.empty() && law.back().divide * law.back().multiply == 1) {
    add += law.back().add;
    law.pop_back();
  }
  if (add != 0 || divide > 1) law.push_back({add, divide, 1});
  return law;
}

/// The first length in [low, kLongestClock] at which `holds` is true. `holds` must stay true at all
/// greater lengths.
Index first_where(Index low, const std::function<bool(Index)>& holds) {
  for (Index high = kLongestClock; low < high;) {
    const Index middle = floor_div(low + high, 2);
    if (holds(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

/// Derives each signal's law from the steps. Returns false if a length cannot be written as a law.
bool follow_steps(const Region& region, Timing& timing) {
  const auto length = [&](SignalId id) { return region.signals[id].length; };
  const Index clock = length(timing.clock);
  std::vector<bool> is_known(region.signals.size());
  is_known[timing.clock] = true;
  for (const Step& step : region.steps) {
    const auto known = std::ranges::find_if(step.inputs, [&](SignalId id) { return is_known[id]; });
    const SignalId first = known == step.inputs.end() ? step.inputs[0] : *known;
    if (!is_known[first]) {
      const Index common = std::gcd(timing.per_hop[first], timing.hop);
      const Index up = timing.per_hop[first] / common;
      const Index down = timing.hop / common;
      timing.laws[first] = continued({}, up, (length(first) * down) - (clock * up), down);
    }
    const Law law = timing.laws[first];
    for (const SignalId id : step.inputs) {
      for (Index extra = 0; is_known[id] && timing.laws[id] != law && extra < timing.hop; ++extra) {
        if (length_at(timing.laws[id], clock + extra) != length_at(law, clock + extra))
          return false;
      }
      timing.laws[id] = law;
      is_known[id] = true;
    }
    const Taps taps = taps_of(step);
    if (taps.stride > 1 && !taps.slack) return false;
    const Index add = (length(step.output) * taps.stride) - (length(first) * taps.upsample) +
                      (taps.stride > 1 ? *taps.slack : 0);
    timing.laws[step.output] = continued(law, taps.upsample, add, taps.stride);
    is_known[step.output] = true;
  }
  return true;
}

void count_whole_hops(const Region& region, Timing& timing) {
  const Index clock = region.signals[timing.clock].length;
  if (timing.hop > 1) timing.remainder = clock % timing.hop;
  for (SignalId id = 0; id < std::ssize(region.signals); ++id) {
    const Index rate = timing.per_hop[id];
    const Index at_zero = region.signals[id].length - (clock / timing.hop * rate);
    timing.laws[id] =
        continued(continued({}, 1, -(clock % timing.hop), timing.hop), rate, at_zero, 1);
  }
  timing.laws[timing.clock] = {};
}

/// A crop may leave nothing of a signal that is only padded again, as in an FSMN's look-ahead.
bool may_be_empty(const Region& region, const Uses& uses, SignalId id) {
  const auto pads = [&](Index reader) {
    const auto* pad = region.steps[reader].as<Retime>();
    return pad != nullptr && pad->mode == "constant";
  };
  return uses.producer[id] >= 0 && taps_of(region.steps[uses.producer[id]]).stride == 1 &&
         !uses.is_exit[id] && std::ranges::all_of(uses.readers[id], pads);
}

bool can_run_at(const Region& region, const Uses& uses, const Timing& timing, Index clock) {
  const auto has = [&](SignalId id, Index samples) {
    return length_at(timing.laws[id], clock) >= samples - (may_be_empty(region, uses, id) ? 1 : 0);
  };
  return std::ranges::all_of(region.steps, [&](const Step& step) {
    const auto* pad = step.as<Retime>();
    const bool reflects = pad != nullptr && pad->mode == "reflect";
    const Index mirrored = reflects ? std::max({pad->delay, padding_after(region, step), {}}) : 0;
    // A pad that also crops takes the crop off first.
    const Index cropped = pad == nullptr ? 0
                                         : std::max<Index>(-pad->delay, 0) +
                                               std::max<Index>(-padding_after(region, step), 0);
    return has(step.inputs[0], std::max(mirrored + 1, cropped)) && has(step.output, 1);
  });
}

}  // namespace

Index deciding_sample(const Law& law, Index position) {
  const auto has_it = [&](Index clock) { return length_at(law, clock) > position; };
  return first_where(-kLongestClock, has_it) - 1;
}

Index padding_after(const Region& region, const Step& retime) {
  return region.signals[retime.output].length - region.signals[retime.inputs[0]].length -
         retime.as<Retime>()->delay;
}

std::optional<Timing> find_timing(const Region& region, bool whole_hops) {
  std::vector<Index> steps(region.steps.size());
  std::iota(steps.begin(), steps.end(), 0);
  Timing timing{.laws = std::vector<Law>(region.signals.size())};
  for (const auto& margins : find_context(region, steps, PieceEnds::OnTheHop).of_signal)
    timing.per_hop.push_back(margins.samples_per_hop);
  if (std::ranges::count(timing.per_hop, 0) > 0) return std::nullopt;
  const auto rate = [&](const Port& entry) { return timing.per_hop[entry.signal]; };
  timing.clock = std::ranges::max_element(region.entries, {}, rate)->signal;
  timing.hop = timing.per_hop[timing.clock];
  if (whole_hops || !follow_steps(region, timing)) count_whole_hops(region, timing);
  const Uses uses(region);
  timing.shortest =
      first_where(1, [&](Index clock) { return can_run_at(region, uses, timing, clock); });
  return timing;
}

}  // namespace wavefold
