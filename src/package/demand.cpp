#include "package/demand.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "graph/validate.h"
#include "htp/chips.h"

namespace wavefold {
namespace {

// With no maximum, the NPU takes signals this much longer than the longest sample.
constexpr double kHeadroom = 1.5;
// A short sample says little about the sentences that a text-to-speech model will get. This many
// phonemes last ten seconds or more.
constexpr Index kLeastTokens = 384;
// The runtime's limit, which is over an hour at 16 kHz.
constexpr Index kLongestSignal = Index{1} << 26;

/// The sizes that a maximum length for the tensor `name` limits. An empty name stands for every
/// open input.
Sizes limited_sizes(const OpenModel& model, const std::string& name) {
  const Graph& graph = model.graph;
  const auto is_open = [&](TensorId id) { return !model.lengths.open_axes(id).empty(); };
  const auto first = std::ranges::find_if(graph.inputs, is_open);
  if (first == graph.inputs.end())
    throw InputError("the model has no input of open length; leave out --max-length");
  Sizes sizes;
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    const bool is_meant =
        name.empty() ? std::ranges::count(graph.inputs, id) > 0 : graph.tensors[id].name == name;
    if (is_meant && is_open(id))
      sizes.push_back(model.size(id, model.lengths.open_axes(id).back()));
  }
  if (!sizes.empty()) return sizes;
  throw InputError("'" + name +
                   "' is no tensor of open length; name an input, as in --max-length " +
                   graph.tensors[*first].name + "=N");
}

}  // namespace

Demand::Demand(const OpenModel& model, const std::vector<Observation>& samples,
               const MaxLengths& max_lengths)
    : model_(model), samples_(samples) {
  for (const auto& [name, most] : max_lengths) {
    for (const Length& size : limited_sizes(model, name)) {
      const Index least = std::max<Index>(size.at(model.lengths.symbols[size.symbol()].least), 1);
      if (most < least || most > kLongestSignal) {
        throw InputError("--max-length is " + std::to_string(most) + "; give a count from " +
                         std::to_string(least) + " to " + std::to_string(kLongestSignal));
      }
      maxima_.emplace_back(size, most);
    }
  }
}

Shape Demand::in_samples(const Length& length) const {
  if (!length.varies()) return {length.at(0)};
  const Symbol& symbol = model_.lengths.symbols[length.symbol()];
  const auto [tensor, axis] = symbol.origin;
  Shape lengths;
  for (const Observation& sample : samples_) {
    const auto shape = sample.shapes.find(model_.graph.tensors[tensor].name);
    if (shape != sample.shapes.end() && axis < std::ssize(shape->second))
      lengths.push_back(length.at(shape->second[axis]));
  }
  return lengths.empty() ? Shape{length.at(symbol.read.value_or(1))} : lengths;
}

Index Demand::most_of(SymbolId id) const {
  const Symbol& symbol = model_.lengths.symbols[id];
  const Shape seen = in_samples(Length::of(id, symbol.least));
  double in_proportion = 0;
  for (const auto& [size, most] : maxima_) {
    if (size.symbol() == id) {
      return *std::ranges::partition_point(
          std::views::iota(symbol.least, kLongestSignal),
          [&, &size = size, most = most](Index value) { return size.at(value) < most; });
    }
    if (symbol.is_input && model_.lengths.symbols[size.symbol()].is_input) continue;
    // One of the two symbols depends on the data, so only the samples relate them.
    const Shape limited = in_samples(size);
    for (std::size_t i = 0; i < std::min(seen.size(), limited.size()); ++i) {
      in_proportion =
          std::max(in_proportion, static_cast<double>(most * seen[i]) /
                                      static_cast<double>(std::max<Index>(limited[i], 1)));
    }
  }
  if (in_proportion > 0)
    return std::min(std::llround(std::ceil(in_proportion)), 1LL * kLongestSignal);
  const ElementType type = model_.graph.tensors[symbol.origin.first].type;
  const bool counts_tokens =
      symbol.is_input && (type == ElementType::Int64 || type == ElementType::Int32);
  return std::max(static_cast<Index>(kHeadroom * static_cast<double>(std::ranges::max(seen))),
                  counts_tokens ? kLeastTokens : 0);
}

Index Demand::most(const Length& length) const {
  if (!length.varies()) return static_cast<Index>(kHeadroom * static_cast<double>(length.at(0)));
  return length.at(most_of(length.symbol()));
}

Index Demand::rounded(SymbolId id, Index least) const {
  const Symbol& symbol = model_.lengths.symbols[id];
  least = std::max(least, symbol.least);
  const Index first = least + floor_mod(symbol.read.value_or(0) - least, symbol.period);
  const Index far = first + (kTileHeight * symbol.period);
  Length slowest = Length::of(id, symbol.least);
  for (const Node& node : model_.graph.nodes) {
    if (macs(model_.graph, node) == 0) continue;
    for (const Index axis : model_.lengths.open_axes(node.outputs[0])) {
      const Length size = model_.size(node.outputs[0], axis);
      if (size.symbol() == id && size.at(far) < slowest.at(far)) slowest = size;
    }
  }
  for (Index value = first; value < far; value += symbol.period) {
    if (slowest.at(value) % kTileHeight == 0) return value;
  }
  return first;
}

std::vector<LengthRange> Demand::ranges() const {
  std::set<SymbolId> symbols;
  for (const Node& node : model_.graph.nodes) {
    if (macs(model_.graph, node) == 0) continue;
    for (const Index axis : model_.lengths.open_axes(node.outputs[0]))
      symbols.insert(model_.size(node.outputs[0], axis).symbol());
  }
  symbols.erase(kNoSymbol);
  std::vector<LengthRange> ranges;
  for (const SymbolId id : symbols) {
    const Symbol& symbol = model_.lengths.symbols[id];
    const Index least = std::max<Index>(symbol.least, 1);
    const Index wanted = rounded(id, most_of(id));
    ranges.emplace_back(id, least, wanted);
    const Index seen = std::ranges::min(in_samples(Length::of(id, symbol.least)));
    for (auto threshold = symbol.thresholds.rbegin(); threshold != symbol.thresholds.rend();
         ++threshold) {
      // Two formulas may agree at their threshold, so the first formula ends either there or one
      // value earlier.
      for (const Index value : {*threshold, *threshold - 1}) {
        if (value < wanted && value >= std::max(seen, least)) ranges.emplace_back(id, least, value);
      }
    }
  }
  ranges.emplace_back(kNoSymbol, 0, 0);
  return ranges;
}

}  // namespace wavefold
