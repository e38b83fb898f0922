#include "explain/compare.h"

#include <algorithm>
#include <deque>
#include <set>
#include <unordered_map>

#include "explain/causes.h"
#include "explain/words.h"

namespace wavefold {
namespace {

constexpr std::size_t kMostDifferences = 2;
constexpr double kLeastGapShare = 0.1;
constexpr double kLeastCover = 0.3;

using Partners = std::vector<std::optional<std::size_t>>;

/// Pairs, in order, the layers that are still unmatched and have equal keys.
template <typename Key>
void pair_by(const Report& first, const Report& second, Partners& partners, Key key) {
  std::vector<bool> taken(second.layers.size());
  for (const auto& partner : partners) {
    if (partner) taken[*partner] = true;
  }
  std::map<std::invoke_result_t<Key, LayerReport>, std::deque<std::size_t>> singles;
  for (std::size_t at = 0; at < second.layers.size(); ++at) {
    if (!taken[at]) singles[key(second.layers[at])].push_back(at);
  }
  for (std::size_t at = 0; at < first.layers.size(); ++at) {
    auto& candidates = singles[key(first.layers[at])];
    if (partners[at] || candidates.empty()) continue;
    partners[at] = candidates.front();
    candidates.pop_front();
  }
}

/// Each layer's time. The time of a fused layer goes to the layer that it was fused into.
std::vector<double> times_of(const Report& report, double microseconds) {
  std::unordered_map<std::string_view, std::size_t> positions;
  for (std::size_t at = 0; at < report.layers.size(); ++at) positions[report.layers[at].name] = at;
  std::vector<double> times(report.layers.size());
  for (std::size_t at = 0; at < report.layers.size(); ++at) {
    const auto host = positions.find(report.layers[at].fused_into);
    times[host == positions.end() ? at : host->second] +=
        report.layers[at].cost_share * microseconds;
  }
  return times;
}

struct Pair {
  const LayerReport* first;
  const LayerReport* second;
  double gap;  ///< How much more time the slower model spends on this layer.
};

std::string layout_of(const LayerReport& layer) {
  return layer.layout.empty() ? "no op of its own" : layer.layout;
}

/// Names the two layouts or, if they are the same, the pieces that differ.
std::string title_of(const LayerReport& first, const LayerReport& second) {
  if (first.layout != second.layout || first.pieces.empty() || second.pieces.empty())
    return layout_of(first) + " against " + layout_of(second);
  const auto pieces = [](const LayerReport& layer) {
    const Pieces& main = layer.pieces.front();
    return words::counted(main.count, "piece") + " of " + words::piece_shape(main.dims) +
           (main.kernel.empty() ? "" : " on " + main.kernel);
  };
  if (pieces(first) == pieces(second))
    return layout_of(first) + " in both, with other ops around them";
  return layout_of(first) + " in both: " + pieces(first) + " against " + pieces(second);
}

std::string describe(const std::vector<Pair>& pairs, const LayerReport* Pair::* side) {
  std::vector<Pieces> pieces;
  Traffic traffic;
  for (const Pair& pair : pairs) {
    const LayerReport& layer = *(pair.*side);
    traffic += layer.traffic;
    if (layer.tile_fill) pieces.insert(pieces.end(), layer.pieces.begin(), layer.pieces.end());
  }
  std::vector<std::string> facts;
  if (const auto fill = tile_fill(pieces)) {
    facts.push_back("tiles that are " + words::percent(*fill) + " full");
  }
  if (traffic.ops > 0) {
    facts.push_back(words::counted(traffic.ops, "op"));
    facts.push_back(words::bytes(traffic.dram_bytes) + " of DRAM traffic");
  }
  return words::listed(facts);
}

/// The pair that shows a difference best: it has a wide gap, is tiled in both models, and has one
/// tensor laid out in two ways. `pairs` has the widest gap first.
const Pair& example_of(const std::vector<Pair>& pairs) {
  return *std::ranges::max_element(pairs, {}, [&](const Pair& pair) {
    const auto& [first, second, gap] = pair;
    return std::tuple(first->tile_fill && second->tile_fill, gap >= pairs.front().gap / 4,
                      first->layout != second->layout,
                      element_count(first->shape) == element_count(second->shape), gap);
  });
}

/// Names the slower model's findings that cover much of these pairs' gap, and that `difference`
/// does not mention yet.
std::string findings_among(const std::vector<Pair>& pairs, const Report& slower,
                           const LayerReport* Pair::* side, const Difference& difference) {
  std::string text;
  for (const Finding& finding : slower.findings) {
    const std::set<std::string_view> layers(finding.layers.begin(), finding.layers.end());
    double gap = 0;
    for (const Pair& pair : pairs) gap += layers.contains((pair.*side)->name) ? pair.gap : 0;
    const bool said = difference.cause.find(finding.cause) != std::string::npos;
    if (said || gap < kLeastCover * difference.gap_share) continue;
    text += (text.empty() ? " Found in these layers: " : "; ") + finding.title;
  }
  return text.empty() ? text : text + ".";
}

Difference difference_of(std::vector<Pair> pairs, const Report& slower_model,
                         bool first_is_slower) {
  std::ranges::stable_sort(pairs, std::greater<>(), &Pair::gap);
  const Pair& example = example_of(pairs);
  Difference difference{.title = title_of(*example.first, *example.second),
                        .first = describe(pairs, &Pair::first),
                        .second = describe(pairs, &Pair::second)};
  for (const Pair& pair : pairs) {
    difference.layers.push_back((pair.first->name.empty() ? pair.second : pair.first)->name);
    difference.gap_share += pair.gap;
  }
  const Form slower = (first_is_slower ? example.first : example.second)->form;
  const Form faster = (first_is_slower ? example.second : example.first)->form;
  difference.cause = sentence_for(slower);
  if (faster != slower && !sentence_for(faster).empty()) {
    difference.cause += " " + std::string(sentence_for(faster));
  }
  difference.cause += findings_among(pairs, slower_model,
                                     first_is_slower ? &Pair::first : &Pair::second, difference);
  difference.cause.erase(0, difference.cause.find_first_not_of(' '));
  return difference;
}

bool divided_alike(const LayerReport& first, const LayerReport& second) {
  return first.layout == second.layout &&
         std::ranges::equal(first.pieces, second.pieces, [](const Pieces& a, const Pieces& b) {
           return a.count == b.count && a.dims == b.dims && a.kernel == b.kernel;
         });
}

}  // namespace

std::vector<LayerMatch> match_layers(const Report& first, const Report& second) {
  Partners partners(first.layers.size());
  pair_by(first, second, partners, [](const LayerReport& layer) { return layer.name; });
  pair_by(first, second, partners, [](const LayerReport& layer) {
    return std::tuple(layer.op, layer.macs, element_count(layer.shape));
  });
  std::vector<LayerMatch> matches;
  std::vector<bool> taken(second.layers.size());
  for (std::size_t at = 0; at < partners.size(); ++at) {
    matches.emplace_back(at, partners[at]);
    if (partners[at]) taken[*partners[at]] = true;
  }
  for (std::size_t at = 0; at < taken.size(); ++at) {
    if (!taken[at]) matches.emplace_back(std::nullopt, at);
  }
  return matches;
}

std::vector<Difference> differences(const Report& first, const Report& second,
                                    double first_microseconds, double second_microseconds) {
  const double gap = first_microseconds - second_microseconds;
  if (gap == 0) return {};
  const std::vector<double> first_times = times_of(first, first_microseconds);
  const std::vector<double> second_times = times_of(second, second_microseconds);
  const LayerReport absent;
  std::map<Form, std::vector<Pair>> by_slower_form;
  for (const auto& [a, b] : match_layers(first, second)) {
    // Skip a layer that only the faster model has. A layer that only the slower model has counts in
    // full.
    if (!(gap > 0 ? a : b)) continue;
    const Pair pair{a ? &first.layers[*a] : &absent, b ? &second.layers[*b] : &absent,
                    ((a ? first_times[*a] : 0) - (b ? second_times[*b] : 0)) / gap};
    if (divided_alike(*pair.first, *pair.second)) continue;
    by_slower_form[(gap > 0 ? pair.first : pair.second)->form].push_back(pair);
  }
  std::vector<Difference> found;
  for (auto& [form, pairs] : by_slower_form) {
    Difference difference = difference_of(std::move(pairs), gap > 0 ? first : second, gap > 0);
    if (difference.gap_share < kLeastGapShare) continue;
    found.push_back(std::move(difference));
  }
  // The slower model may win back time elsewhere, and its losses then add up to more than the gap.
  double total = 0;
  for (const Difference& difference : found) total += difference.gap_share;
  for (Difference& difference : found) difference.gap_share /= std::max(total, 1.0);
  std::ranges::stable_sort(found, std::greater<>(), &Difference::gap_share);
  found.resize(std::min(found.size(), kMostDifferences));
  return found;
}

}  // namespace wavefold
