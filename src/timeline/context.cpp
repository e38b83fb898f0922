#include "timeline/context.h"

#include <algorithm>
#include <numeric>

#include "graph/print.h"

namespace wavefold {
namespace {

constexpr Index kLargestRate = Index{1} << 24;

struct Rate {
  Index numerator = 0;
  Index denominator = 1;

  [[nodiscard]] Rate times(Index up, Index down) const {
    const Index common = std::gcd(numerator * up, denominator * down);
    return {.numerator = numerator * up / common, .denominator = denominator * down / common};
  }
  bool operator==(const Rate&) const = default;
};

struct Link {
  SignalId to;
  Index up;
  Index down;
};

/// Gives a rate to every signal that is connected to `start`. False if two paths disagree.
bool spread_rate(SignalId start, const std::vector<std::vector<Link>>& links,
                 std::vector<Rate>& rates) {
  rates[start].numerator = 1;
  for (std::vector<SignalId> open{start}; !open.empty();) {
    const SignalId from = open.back();
    open.pop_back();
    for (const Link& link : links[from]) {
      const Rate rate = rates[from].times(link.up, link.down);
      if (std::max(rate.numerator, rate.denominator) > kLargestRate) return false;
      if (rates[link.to].numerator == 0) {
        rates[link.to] = rate;
        open.push_back(link.to);
      }
      if (rates[link.to] != rate) return false;
    }
  }
  return true;
}

bool set_hops(const Region& region, const std::vector<Index>& steps, Context& context) {
  std::vector<std::vector<Link>> links(region.signals.size());
  for (const Index index : steps) {
    const Step& step = region.steps[index];
    const Taps taps = taps_of(step);
    for (const SignalId input : step.inputs) {
      links[input].push_back({step.output, taps.upsample, taps.stride});
      links[step.output].push_back({input, taps.stride, taps.upsample});
    }
  }
  std::vector<Rate> rates(region.signals.size());
  Index hop = 1;
  for (SignalId id = 0; id < std::ssize(rates); ++id) {
    if (rates[id].numerator == 0 && !links[id].empty() && !spread_rate(id, links, rates))
      return false;
    hop = std::lcm(hop, rates[id].denominator);
    if (hop > kLargestRate) return false;
  }
  for (SignalId id = 0; id < std::ssize(rates); ++id) {
    context.of_signal[id].samples_per_hop = rates[id].numerator * hop / rates[id].denominator;
  }
  return true;
}

/// The number of whole hops in the shortest input of the steps.
Index whole_hops(const Region& region, const std::vector<Index>& steps, const Context& context) {
  std::vector<bool> is_made(region.signals.size());
  Index hops = std::numeric_limits<Index>::max();
  for (const Index index : steps) {
    for (const SignalId id : region.steps[index].inputs) {
      if (is_made[id]) continue;
      hops = std::min(hops, region.signals[id].length / context.of_signal[id].samples_per_hop);
    }
    is_made[region.steps[index].output] = true;
  }
  return hops;
}

/// The length, in hops, of the shortest piece whose padding copies only samples that no cut has
/// corrupted.
Index hops_to_pad(const Retime& pad, Index growth, const Context::Margins& input, Index missing) {
  if (pad.mode == "constant") return 0;
  const auto samples_read = [&](Index count) { return pad.mode == "edge" ? 1 : count + 1; };
  const Index after = growth - pad.delay;
  const Index at_start = pad.delay > 0 ? samples_read(pad.delay) + input.right : 0;
  const Index at_end = after > 0 ? samples_read(after) + input.left + missing : 0;
  return ceil_div(std::max(at_start, at_end), input.samples_per_hop);
}

}  // namespace

std::string why_uncuttable(const Step& step) {
  if (step.as<NormalizeTime>() != nullptr)
    return "the norm " + short_name(step.layer) + " pools over the whole signal";
  if (step.as<ReduceTime>() != nullptr)
    return short_name(step.layer) + " reduces over the whole signal";
  if (step.as<JoinTime>() != nullptr || has_past(step))
    return short_name(step.layer) + " joins signals along time";
  return "";
}

Context find_context(const Region& region, const std::vector<Index>& steps, PieceEnds ends) {
  Context context{.of_signal = std::vector<Context::Margins>(region.signals.size())};
  if (!set_hops(region, steps, context)) {
    context.inexact_because = "its branches change the sample rate by different or extreme factors";
    return context;
  }
  const Index hops = ends == PieceEnds::AsWritten ? whole_hops(region, steps, context) : 0;
  const auto length = [&](SignalId id) { return region.signals[id].length; };
  const auto missing = [&](SignalId id) {
    return std::max<Index>((hops * context.of_signal[id].samples_per_hop) - length(id), 0);
  };
  for (const Index index : steps) {
    const Step& step = region.steps[index];
    if (context.inexact_because.empty()) context.inexact_because = why_uncuttable(step);
    const Taps taps = taps_of(step);
    Context::Margins& output = context.of_signal[step.output];
    output.right = missing(step.output);
    for (const SignalId id : step.inputs) {
      const Context::Margins& input = context.of_signal[id];
      output.left =
          std::max(output.left,
                   floor_div(((input.left - 1) * taps.upsample) - taps.first(), taps.stride) + 1);
      output.right = std::max(output.right,
                              floor_div((input.right * taps.upsample) + taps.last(), taps.stride));
      if (const auto* pad = step.as<Retime>()) {
        const Index needed =
            hops_to_pad(*pad, length(step.output) - length(id), input, missing(id));
        context.shortest_piece = std::max(context.shortest_piece, needed);
      }
    }
  }
  return context;
}

}  // namespace wavefold
