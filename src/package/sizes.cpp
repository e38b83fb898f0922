#include "package/sizes.h"

#include <algorithm>
#include <bit>

#include "htp/faults.h"
#include "stream/spans.h"

namespace wavefold {
namespace {

// Loading a weight takes about as long as this many multiply-accumulates.
constexpr double kMacsPerWeight = 60;
// Beyond this, a window takes the compiler minutes and gains little.
constexpr double kMostMacs = 1e10;
constexpr Index kMostSamples = Index{1} << 17;
constexpr Index kMostLengths = 3;
// A further length must save an average input this much for each megabyte that it adds.
constexpr double kMicrosecondsForAMegabyte = 100;
// A stream whose first output comes sooner may take this many times as long over a whole signal.
constexpr double kPriceOfEarlySound = 1.25;

double work_of(const Network& network, const Spans& spans, double macs_per_weight) {
  double work = 0;
  for (const Step& step : network.region.steps) {
    const auto* conv = step.as<Convolve>();
    if (conv == nullptr) continue;
    const auto outputs =
        static_cast<double>(ceil_div(spans[step.output].size(), conv->taps.upsample) *
                            network.region.signals[step.output].bins);
    work += static_cast<double>(element_count(conv->weights.shape)) * (outputs + macs_per_weight);
  }
  return work;
}

/// The first power of two at which context and weights add at most `overhead` to the kept work.
Index hops_with(const Network& network, double overhead) {
  const Index bins = std::ranges::max(network.region.signals, {}, &Signal::bins).bins;
  const Index fastest = std::ranges::max(network.timing.per_hop) * bins;
  Index hops = 1;
  while (2 * hops * fastest <= kMostSamples) {
    const double kept = work_of(network, stream_spans(network, hops), 0);
    const double all = work_of(network, window_spans(network, hops), kMacsPerWeight);
    if (all <= (1 + overhead) * kept || 2 * kept > kMostMacs) break;
    hops *= 2;
  }
  return hops;
}

Index short_hops(const Network& network, Favour favour) {
  return std::max<Index>(hops_with(network, favour == Favour::Latency ? 1 : 0.5), 2);
}

Index long_hops(const Network& network, Favour favour) {
  return std::max(hops_with(network, favour == Favour::Latency ? 0.2 : 0.1),
                  short_hops(network, favour));
}

/// The size of the compiled graph, which holds each weight in fp16.
double megabytes_of(const Graph& graph) {
  const Links links(graph);
  double elements = 0;
  for (std::size_t id = 0; id < graph.tensors.size(); ++id) {
    if (graph.tensors[id].data && !links.readers[id].empty())
      elements += static_cast<double>(element_count(*graph.tensors[id].shape));
  }
  return 2 * elements / 1e6;
}

/// Returns `longest` and shorter pieces, each half as long as the next, so that at most half of a
/// call is padding. `shorter` returns the piece for about that many samples, if there can be one.
std::vector<Piece> halving(Piece longest, const Shape& samples, const Options& options,
                           const std::function<std::optional<Piece>(Index)>& shorter) {
  const auto top = static_cast<double>(*longest.longest);
  const double megabytes = megabytes_of(longest.graph);
  const auto time_of = [&](const Piece& piece) {
    const Options quick{.soc = options.soc, .effort = Effort::Fast, .precision = options.precision};
    return optimize(piece.graph, quick).modelled_after;
  };
  const auto faults_in = [&](const Piece& piece) {
    return find_miscomputed(piece.graph, options.precision).size();
  };
  std::vector<Piece> pieces{std::move(longest)};
  std::optional<double> time;
  while (std::ssize(pieces) < kMostLengths && *pieces[0].longest >= std::ranges::min(samples)) {
    std::optional<Piece> piece = shorter(*pieces[0].longest / 2);
    if (!piece || *piece->longest >= *pieces[0].longest) break;
    // The compiler miscomputes some layers only at short lengths.
    if (faults_in(*piece) > faults_in(pieces[0])) break;
    if (megabytes > 1) {
      // Half of the inputs are taken to be like the samples, and half to have any length.
      const auto served =
          std::ranges::count_if(samples, [&](Index n) { return n <= *piece->longest; });
      const double share = ((static_cast<double>(served) / static_cast<double>(samples.size())) +
                            (static_cast<double>(*piece->longest) / top)) /
                           2;
      const double before = time ? *time : time_of(pieces[0]);
      time = time_of(*piece);
      if (share * (before - *time) < kMicrosecondsForAMegabyte * megabytes) break;
    }
    pieces.insert(pieces.begin(), std::move(*piece));
  }
  return pieces;
}

}  // namespace

std::vector<Piece> windows_for(const Network& network, Favour favour) {
  const Index few = short_hops(network, favour);
  const Index many = long_hops(network, favour);
  std::vector<Piece> pieces{window_piece(network, few, true)};
  if (many > few || pieces[0].mask) pieces.push_back(window_piece(network, many, false));
  return pieces;
}

Piece stream_for(const Network& network, Favour favour) {
  const Index hops =
      favour == Favour::Latency ? short_hops(network, favour) : long_hops(network, favour);
  return stream_piece(network, hops * network.timing.hop);
}

std::vector<Piece> lengths_for(const OpenModel& model, const Network& network, const Demand& demand,
                               const Options& options) {
  const Timing& timing = network.timing;
  const Length clock = model.size(network.clock().tensor, network.clock().time_axis);
  const auto length_of = [&](Index hops) {
    return (hops * timing.hop) + timing.remainder.value_or(0);
  };
  const auto shorter = [&](Index samples) -> std::optional<Piece> {
    const Index hops = round_up(samples / timing.hop, 4);
    if (length_of(hops) <= timing.shortest || hops <= 4) return std::nullopt;
    return whole_piece(network, length_of(hops));
  };
  const Index top =
      round_up(ceil_div(std::max(demand.most(clock), timing.shortest + 1), timing.hop), 8);
  return halving(whole_piece(network, length_of(top)), demand.in_samples(clock), options, shorter);
}

std::vector<Piece> lengths_for(const OpenModel& model, const PaddedPart& part, const Demand& demand,
                               const Reread& reread, const Options& options) {
  const LengthRange& range = part.range;
  Piece longest = padded_piece(model, part, range.longest(), reread);
  if (range.symbol() == kNoSymbol) return {std::move(longest)};
  const auto shorter = [&](Index samples) {
    const Index length = demand.rounded(range.symbol(), std::max(samples, range.shortest()));
    return length < range.longest() ? std::optional(padded_piece(model, part, length, reread))
                                    : std::nullopt;
  };
  return halving(std::move(longest), demand.in_samples(Length::of(range.symbol(), 0)), options,
                 shorter);
}

bool is_slow_to_compile(const Piece& piece) {
  double total = 0;
  for (const Node& node : piece.graph.nodes) total += static_cast<double>(macs(piece.graph, node));
  return total > kMostMacs;
}

bool prefers_stream(const Piece& stream, const std::vector<Piece>& windows,
                    const std::vector<double>& microseconds, Favour favour) {
  const auto per_hop = [&](const Piece& piece, double time) {
    return time / static_cast<double>(piece.hops);
  };
  const double cost =
      per_hop(stream, microseconds.front()) / per_hop(windows.back(), microseconds.back());
  if (favour == Favour::Throughput) return cost < 1;
  const Span first = stream.outputs[0].span;
  const Index whole_steps = (-first.begin / first.size()) + 1;
  const auto steps = static_cast<double>(whole_steps);
  return steps * microseconds[0] < microseconds[1] && cost < kPriceOfEarlySound;
}

}  // namespace wavefold
