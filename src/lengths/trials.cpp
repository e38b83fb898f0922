#include "lengths/trials.h"

#include <algorithm>
#include <cmath>

#include "graph/validate.h"

namespace wavefold {
namespace {

// With no sample, wavefold tries a length that suits frames, and then lengths that suit audio. Many
// strides divide each length. A text-to-speech model can stretch a made-up token to a second of
// audio, so token inputs are kept short.
const Shape kGuessedLengths = {128, 7'680, 61'440};
const Shape kGuessedTokens = {12, 128};
constexpr Index kShortestReadSignal = 8;
// A run whose largest tensor has more elements takes gigabytes, and minutes.
constexpr double kMostElementsInTrial = 0x1p26;

/// A value for each of the inputs' symbols that is still open.
using Setting = std::map<SymbolId, Index>;

std::vector<SymbolId> open_symbols(const Graph& graph, const Lengths& lengths) {
  std::set<SymbolId> symbols;
  for (const TensorId id : graph.inputs) {
    for (const Index axis : lengths.open_axes(id))
      symbols.insert((*lengths.facts[id].sizes)[axis].symbol());
  }
  return {symbols.begin(), symbols.end()};
}

Shapes shapes_at(const Graph& graph, const Lengths& lengths, const Setting& setting) {
  Shapes shapes;
  for (const TensorId id : graph.inputs) {
    if (!lengths.facts[id].sizes) continue;
    Shape& shape = shapes[graph.tensors[id].name];
    for (const Length& size : *lengths.facts[id].sizes)
      shape.push_back(size.varies() ? std::max<Index>(size.at(setting.at(size.symbol())), 1)
                                    : size.at(0));
  }
  return shapes;
}

/// The setting in which `symbol` has `value`, and the other symbols keep their proportion to it.
Setting scaled(const Lengths& lengths, const std::vector<SymbolId>& symbols, SymbolId symbol,
               Index value) {
  Setting setting;
  for (const SymbolId id : symbols)
    setting[id] = ceil_div(*lengths.symbols[id].read * value, *lengths.symbols[symbol].read);
  return setting;
}

/// The element count of the largest tensor. A length that depends on the data is taken to grow in
/// proportion to the inputs.
double largest_tensor(const Lengths& lengths, const Setting& setting, double growth) {
  double largest = 0;
  for (const Fact& fact : lengths.facts) {
    double elements = 1;
    double unexpressed = 1;
    for (const Length& size : fact.sizes.value_or(Sizes())) {
      const auto own = setting.find(size.symbol());
      elements *= static_cast<double>(own != setting.end() ? size.at(own->second)
                                                           : lengths.as_read(size).value_or(1));
      if (own == setting.end() && size.varies()) unexpressed = growth;
    }
    if (!fact.is_fixed) largest = std::max(largest, elements * unexpressed);
  }
  return largest;
}

Shape values_to_try(const Symbol& symbol, double longest, const std::vector<double>& also) {
  const Index read = *symbol.read;
  Shape values{read,           symbol.least - 1,  symbol.least, symbol.least + 2,
               (read / 4) + 1, (3 * read / 4) + 1};
  if (symbol.period > 1) {
    for (const Index extra : {Index{1}, symbol.period / 2, symbol.period - 1})
      values.push_back(read + extra);
  }
  for (const double factor : also)
    values.push_back(std::llround(factor * static_cast<double>(read)));
  values.push_back(static_cast<Index>(longest * static_cast<double>(read)));
  return values;
}

}  // namespace

Readings readings_of(Graph graph, const Shapes& open_shapes, const Shapes& sample) {
  for (const TensorId id : graph.inputs) {
    if (const auto given = sample.find(graph.tensors[id].name); given != sample.end())
      graph.tensors[id].shape = given->second;
  }
  validate(graph);
  const Lengths lengths = infer_lengths(graph, open_shapes);
  bool reads_tokens = true;
  for (const TensorId id : graph.inputs) {
    const Tensor& input = graph.tensors[id];
    if (lengths.open_axes(id).empty()) continue;
    if (!sample.empty() && !sample.contains(input.name))
      throw InputError("the sample lacks '" + input.name + "'; add that to it");
    reads_tokens &= input.type == ElementType::Int64 || input.type == ElementType::Int32;
  }
  const auto with = [&](const std::function<Index(const Symbol&)>& value_of) {
    Setting setting;
    for (const SymbolId id : open_symbols(graph, lengths))
      setting[id] = value_of(lengths.symbols[id]);
    return shapes_at(graph, lengths, setting);
  };
  // Round up to whole periods. If a model pads by its length, its stream can only end at lengths
  // with the same remainder as the length that was read.
  const auto rounded = [](const Symbol& own, Index value) {
    return round_up(std::max(value, own.least), own.period);
  };
  Readings readings{with([](const Symbol& own) { return own.read.value_or(1); })};
  if (sample.empty()) {
    for (const Index guess : reads_tokens ? kGuessedTokens : kGuessedLengths)
      readings.to_try.push_back(with([&](const Symbol& own) { return rounded(own, guess); }));
  } else {
    for (const Index times : {Index{1}, kShortestReadSignal}) {
      readings.to_try.push_back(
          with([&](const Symbol& own) { return rounded(own, times * *own.read); }));
      readings.to_try.push_back(with([&](const Symbol& own) { return times * *own.read; }));
    }
  }
  readings.to_try.erase(std::ranges::unique(readings.to_try).begin(), readings.to_try.end());
  return readings;
}

bool shows_its_axes(const Graph& graph) {
  const auto length_of = [&](TensorId id) {
    const Shape shape = graph.tensors[id].shape.value_or(Shape());
    return shape.size() > 2 ? *std::max_element(shape.begin() + 2, shape.end()) : 1;
  };
  bool has_signal = false;
  for (const Node& node : graph.nodes) {
    has_signal |= is_op(node, "MatMul") && macs(graph, node) > 0;
    if (!node.op.starts_with("Conv") || input_at(node, 0) == kNoTensor || node.outputs.empty() ||
        node.outputs[0] == kNoTensor) {
      continue;
    }
    const Index after = length_of(node.outputs[0]);
    const bool is_on_vector = length_of(node.inputs[0]) == 1 && after == 1;
    if (!is_on_vector && std::min(after, length_of(node.inputs[0])) < kShortestReadSignal)
      return false;
    has_signal |= !is_on_vector;
  }
  return has_signal;
}

Trials trials_for(const Graph& graph, const Lengths& lengths, double longest,
                  const std::vector<double>& also) {
  const std::vector<SymbolId> symbols = open_symbols(graph, lengths);
  Trials trials{.has_open_length = !symbols.empty()};
  const auto add = [&](const Setting& setting) {
    Shapes shapes = shapes_at(graph, lengths, setting);
    if (std::ranges::count(trials.shapes, shapes) == 0) trials.shapes.push_back(std::move(shapes));
  };
  if (symbols.empty()) add({});
  for (const SymbolId id : symbols) {
    const Symbol& symbol = lengths.symbols[id];
    for (const Index value : values_to_try(symbol, longest, also)) {
      if (value > 0) add(scaled(lengths, symbols, id, value));
    }
    Setting alone = scaled(lengths, symbols, id, *symbol.read);
    ++alone[id];
    add(alone);
    for (const Index threshold : symbol.thresholds) {
      const double growth = static_cast<double>(threshold) / static_cast<double>(*symbol.read);
      if (growth > longest && largest_tensor(lengths, scaled(lengths, symbols, id, threshold),
                                             growth) > kMostElementsInTrial) {
        trials.skipped.push_back(std::to_string(threshold) + " of '" +
                                 graph.tensors[symbol.origin.first].name + "'");
        continue;
      }
      // The formulas on both sides may agree at the threshold, so check its neighbours too.
      for (const Index value : {threshold - 1, threshold, threshold + 1})
        add(scaled(lengths, symbols, id, value));
    }
  }
  return trials;
}

}  // namespace wavefold
