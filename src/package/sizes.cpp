#include "package/sizes.h"

#include <algorithm>
#include <bit>

#include "stream/spans.h"

namespace wavefold {
namespace {

// Loading a weight takes about as long as this many multiply-accumulates.
constexpr double kMacsPerWeight = 60;
// Beyond this, a window takes the compiler minutes and gains little.
constexpr double kMostMacs = 1e10;
constexpr Index kMostSamples = Index{1} << 17;
// The lengths cover signals this much longer than the longest sample.
constexpr double kHeadroom = 1.5;
constexpr Index kMostLengths = 3;
// A stream that sounds sooner may take this much longer over a whole signal.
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

std::vector<Piece> lengths_for(const Network& network, const std::vector<Index>& samples) {
  const Timing& timing = network.timing;
  const auto [shortest, longest] = std::ranges::minmax(samples);
  const Index top =
      ceil_div(static_cast<Index>(kHeadroom * static_cast<double>(longest)), timing.hop);
  std::vector<Piece> pieces;
  // Each is half the next, so that at most half of a call is padding.
  for (Index hops = round_up(top, 8); std::ssize(pieces) < kMostLengths;
       hops = round_up(hops / 2, 4)) {
    const Index length = (hops * timing.hop) + timing.remainder.value_or(0);
    if (!pieces.empty() && (2 * length < shortest || length <= timing.shortest || hops <= 4)) break;
    pieces.insert(pieces.begin(), whole_piece(network, length));
  }
  return pieces;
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
