#include "stream/masks.h"

#include <algorithm>
#include <numeric>

namespace wavefold {
namespace {

/// The fewest samples of the clock after which the signal's length has grown by a whole number.
Index period_of(const Timing& timing, SignalId signal) {
  const Index common = std::gcd(timing.hop, timing.per_hop[signal]);
  const Index period = timing.hop / common;
  const Law& law = timing.laws[signal];
  for (Index clock = 0; clock < timing.hop; ++clock) {
    if (length_at(law, clock + period) - length_at(law, clock) != timing.per_hop[signal] / common)
      return timing.hop;
  }
  return period;
}

}  // namespace

MaskFilter mask_filter(const Timing& timing, SignalId signal, Span span, const MaskTerms& terms,
                       const std::optional<Quantization>& activations) {
  const Index rate = timing.per_hop[signal];
  const Index period = period_of(timing, signal);
  const Index channels = period * rate / timing.hop;
  struct Entry {
    Index channel;
    Index row;
    Index sample;
    Index factor;
  };
  std::vector<Entry> entries;
  for (Index channel = 0; channel < channels; ++channel) {
    for (const MaskTerm& term : terms) {
      const Index position = span.begin + channel + term.shift;
      const Index start = floor_div(position * timing.hop, rate);
      entries.push_back({channel, 0, start, term.started});
      entries.push_back({channel, 1, start, term.started});
      entries.push_back({channel, 1, deciding_sample(timing.laws[signal], position), term.ended});
    }
  }
  std::erase_if(entries, [](const Entry& entry) { return entry.factor == 0; });
  const auto [lowest, highest] = std::ranges::minmax(entries, {}, &Entry::sample);
  const Index taps = highest.sample - lowest.sample + 1;
  std::vector<std::int8_t> factors(channels * 2 * taps);
  for (const Entry& entry : entries) {
    auto& factor =
        factors[(((entry.channel * 2) + entry.row) * taps) + entry.sample - lowest.sample];
    factor = static_cast<std::int8_t>(factor + entry.factor);
  }
  const Shape shape{channels, 2, taps};
  Weights weights = float_weights({factors.begin(), factors.end()}, shape);
  if (activations) {
    weights = make_weights(ElementType::Int8, std::move(factors), shape);
    weights.quantization = {ElementType::Int8, {1}, {0}, 0, activations->domain};
  }
  return {{.taps = {.count = taps, .stride = period, .offset = lowest.sample},
           .weights = std::move(weights)},
          ceil_div(span.size(), channels)};
}

std::optional<Quantization> grid_for_masks(std::optional<Quantization> activations) {
  if (activations) {
    activations->scales = {element_bytes(activations->stored) == 1 ? 0x1p-6F : 0x1p-14F};
    activations->zero_points = {0};
  }
  return activations;
}

}  // namespace wavefold
