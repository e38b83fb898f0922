#include "lengths/lengths.h"

#include <algorithm>
#include <numeric>

#include "lengths/rules.h"

namespace wavefold {
namespace {

// Each pass only adds knowledge, so stopping early is safe. Published text-to-speech models need
// about five passes.
constexpr int kMostPasses = 24;
constexpr Index kLongestPeriod = Index{1} << 16;

class Inference {
 public:
  Inference(const Graph& graph, const Shapes& open_shapes)
      : graph_(graph), open_shapes_(open_shapes) {}

  Lengths run() && {
    for (int pass = 1;; ++pass) {
      visit_all();
      if (pass == kMostPasses || !(fix_batches() || findings_.has_news || fix_idle_axes())) break;
    }
    return std::move(lengths_);
  }

 private:
  void visit_all() {
    findings_.has_news = false;
    assumed_.clear();
    for (Symbol& symbol : lengths_.symbols) {
      // Drop a bound that refers to a symbol which is now bound itself. The op's rule sets it
      // again.
      if (symbol.bound && symbol.bound->varies() && lengths_.symbols[symbol.bound->symbol()].bound)
        symbol.bound.reset();
      symbol.thresholds.clear();
      symbol.period = 1;
      assumed_.push_back(symbol.bound.value_or(Length::of(std::ssize(assumed_), symbol.least)));
    }
    lengths_.facts.assign(graph_.tensors.size(), {});
    for (TensorId id = 0; id < std::ssize(graph_.tensors); ++id) {
      if (graph_.tensors[id].data) fix(id);
    }
    for (const TensorId id : graph_.inputs) {
      const auto& shape = graph_.tensors[id].shape;
      const bool is_open = open_shapes_.contains(graph_.tensors[id].name);
      set_sizes(id, shape && !is_open ? std::optional(Sizes(shape->begin(), shape->end()))
                                      : std::nullopt);
    }
    for (const Node& node : graph_.nodes) visit(node);
  }

  void fix(TensorId id) {
    const Shape& shape = *graph_.tensors[id].shape;
    lengths_.facts[id] = {.sizes = Sizes(shape.begin(), shape.end()), .is_fixed = true};
  }

  Length symbol_for(Axis axis) {
    const auto [known, is_new] = symbol_at_.try_emplace(axis, std::ssize(lengths_.symbols));
    if (is_new) {
      const auto& shape = graph_.tensors[axis.first].shape;
      const bool is_input = std::ranges::count(graph_.inputs, axis.first) > 0;
      lengths_.symbols.push_back(
          {.origin = axis,
           .is_input = is_input,
           .least = is_input ? 1 : 0,
           .read = shape ? std::optional((*shape)[axis.second]) : std::nullopt});
      assumed_.push_back(Length::of(known->second, lengths_.symbols.back().least));
    }
    return assumed_[known->second];
  }

  /// Uses the rule's size if the run agrees, or else the size that the file states, or else a new
  /// symbol.
  void set_sizes(TensorId id, std::optional<Sizes> sizes) {
    const Tensor& tensor = graph_.tensors[id];
    const auto found = open_shapes_.find(tensor.name);
    const Shape* open = found == open_shapes_.end() ? nullptr : &found->second;
    const Shape* ranked = tensor.shape ? &*tensor.shape : open;
    if (ranked != nullptr && (!sizes || sizes->size() != ranked->size()))
      sizes = Sizes(ranked->size(), Length::unknown());
    for (Index axis = 0; sizes && axis < std::ssize(*sizes); ++axis) {
      Length& size = (*sizes)[axis];
      const auto is_believed = [&] {
        const auto read = lengths_.as_read(size);
        return size.is_known() && (!tensor.shape || !read || read == (*tensor.shape)[axis]);
      };
      if (!is_believed() && open != nullptr && open->size() == sizes->size() && (*open)[axis] >= 0)
        size = (*open)[axis];
      if (!is_believed()) size = symbol_for({id, axis});
      findings_.note(size);
    }
    lengths_.facts[id].sizes = std::move(sizes);
  }

  void visit(const Node& node) {
    const auto is_fixed = [&](TensorId id) { return lengths_.facts[id].is_fixed; };
    if (std::ranges::all_of(reads_of(node), is_fixed) && is_constant(graph_, node)) return;
    const Operands operands(graph_, lengths_, node);
    const bool has_output = !node.outputs.empty() && node.outputs[0] != kNoTensor;
    std::vector<std::optional<Sizes>> sizes;
    if (has_output) sizes = sizes_by_rule(operands, findings_);
    sizes.resize(node.outputs.size());
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      if (node.outputs[i] == kNoTensor) continue;
      lengths_.facts[node.outputs[i]] = {};
      set_sizes(node.outputs[i], std::move(sizes[i]));
    }
    if (has_output && node.domain.empty()) set_values(operands);
  }

  void set_values(const Operands& operands) {
    const TensorId id = operands.node.outputs[0];
    Fact& fact = lengths_.facts[id];
    fact.last = last_by_rule(operands, findings_);
    const auto shape = fact.sizes ? constants_in(*fact.sizes) : std::nullopt;
    if (!shape) return;
    double count = 1;
    for (const Index size : *shape) count *= static_cast<double>(size < 0 ? kEndless : size);
    if (count <= kMostValues) fact.values = values_by_rule(operands, *shape);
    for (const Number& value : fact.values) findings_.note(value.top);
    const auto is_constant_number = [](const Number& value) { return !value.top.varies(); };
    fact.is_fixed = graph_.tensors[id].data && static_cast<double>(fact.values.size()) == count &&
                    std::ranges::all_of(fact.values, is_constant_number);
  }

  bool fix_inputs_where(const std::function<bool(const Symbol&)>& is_meant) {
    bool has_fixed = false;
    for (Symbol& symbol : lengths_.symbols) {
      if (!symbol.is_input || symbol.bound || symbol.is_time || !is_meant(symbol)) continue;
      symbol.bound = symbol.read.value_or(1);
      has_fixed = true;
    }
    return has_fixed;
  }

  bool fix_batches() {
    return fix_inputs_where([](const Symbol& own) { return own.is_batch && !own.is_mapped; });
  }

  /// Fixes the input axes of size 1 along which no kernel slides, as batches or single channels.
  /// Leading axes are fixed first, since that may show that a kernel slides along another axis.
  bool fix_idle_axes() {
    const auto leads_others = [&](const Symbol& symbol) {
      return symbol.origin.second == 0 && symbol.read.value_or(1) == 1 && !symbol.is_mapped &&
             lengths_.facts[symbol.origin.first].sizes->size() > 1;
    };
    const auto is_idle = [](const Symbol& symbol) {
      if (symbol.read) return symbol.read == 1;
      return symbol.is_across || (symbol.origin.second == 0 && !symbol.is_mapped);
    };
    const Symbol* spared = only_length(is_idle);
    return fix_inputs_where(leads_others) ||
           fix_inputs_where([&](const Symbol& own) { return is_idle(own) && &own != spared; }) ||
           fix_inputs_where([&](const Symbol& own) { return holds_features(own); });
  }

  /// If convolutions run along an open axis but no input axis looks like time, as in a sample of
  /// one frame, the last open axis of the first input is taken for the length.
  const Symbol* only_length(const std::function<bool(const Symbol&)>& is_idle) const {
    const Symbol* found = nullptr;
    bool has_signal = false;
    for (const Symbol& symbol : lengths_.symbols) {
      if (symbol.bound) continue;
      has_signal |= symbol.is_time || symbol.is_mapped;
      if (!symbol.is_input) continue;
      if (symbol.is_time || !is_idle(symbol)) return nullptr;
      if (found == nullptr || found->origin.first == symbol.origin.first) found = &symbol;
    }
    return has_signal ? found : nullptr;
  }

  /// Whether each input that has the symbol has time on another axis.
  [[nodiscard]] bool holds_features(const Symbol& symbol) const {
    // A time axis that follows an op with no rule may really be this symbol's axis.
    const auto is_untraced = [](const Symbol& own) { return own.is_time && !own.is_input; };
    if (std::ranges::any_of(lengths_.symbols, is_untraced)) return false;
    const auto symbol_of = [&](const Length& size) {
      return size.symbol() == kNoSymbol ? nullptr : &lengths_.symbols[size.symbol()];
    };
    const auto is_time = [](const Symbol* own) { return own != nullptr && own->is_time; };
    return symbol.read && !symbol.is_mapped && std::ranges::all_of(graph_.inputs, [&](TensorId id) {
             const Sizes sizes = lengths_.facts[id].sizes.value_or(Sizes());
             return std::ranges::count(sizes, &symbol, symbol_of) == 0 ||
                    std::ranges::any_of(sizes, is_time, symbol_of);
           });
  }

  const Graph& graph_;
  const Shapes& open_shapes_;
  Lengths lengths_;
  Findings findings_{lengths_};
  std::map<Axis, SymbolId> symbol_at_;
  std::vector<Length> assumed_;  // The expression that each symbol stands for in this pass.
};

}  // namespace

bool Findings::bind(const Length& symbol, const Length& to) {
  if (!symbol.is_symbol() || !to.is_known() || symbol.symbol() == to.symbol()) return false;
  Symbol& own = lengths_.symbols[symbol.symbol()];
  const auto read = lengths_.as_read(to);
  if (own.read && read && own.read != read) return false;
  if (to.varies()) {
    const Symbol& other = lengths_.symbols[to.symbol()];
    // An input's shape must follow from inputs alone, and a symbol with an observed value is never
    // replaced by a symbol that has none.
    if ((own.is_input && !other.is_input) || (own.is_input && own.read && !other.read) ||
        other.bound) {
      return false;
    }
  }
  if (!own.bound) {
    own.bound = to;
    has_news = true;
  }
  return true;
}

Length Findings::equal(const Length& a, const Length& b) {
  if (a == b) return a;
  const bool a_is_older = a.symbol() < b.symbol();
  const Length& older = a_is_older ? a : b;
  const Length& newer = a_is_older ? b : a;
  if (bind(newer, older)) return older;
  if (bind(older, newer)) return newer;
  return older.is_known() ? older : newer;
}

Length Findings::broadcast(const Length& a, const Length& b) {
  if (a.constant() == 1 || a == b) return b;
  if (b.constant() == 1) return a;
  if (a.symbol() == b.symbol()) return larger(a, b);
  const auto read_a = lengths_.as_read(a);
  const auto read_b = lengths_.as_read(b);
  if (read_a && read_b && read_a != read_b) return read_a == 1 ? b : a;
  if (a.varies() && b.varies()) {
    const auto is_of_input = [&](const Length& side) {
      return side.symbol() != kNoSymbol && lengths_.symbols[side.symbol()].is_input;
    };
    for (const Length& side : {a, b}) {
      if (is_of_input(a) && is_of_input(b) && side.is_symbol() &&
          !lengths_.symbols[side.symbol()].is_time)
        mark(side, &Symbol::may_be_one);
    }
    return equal(a, b);
  }
  // Only an input's size can be constrained. Any other symbol may be 1 and broadcast, so it stays
  // open.
  const Length& open = a.varies() ? a : b;
  const Length& fixed = a.varies() ? b : a;
  if (open.is_symbol() && lengths_.symbols[open.symbol()].is_input) bind(open, fixed);
  return fixed;
}

void Findings::positive(const Length& length) {
  const auto least = length.symbol() == kNoSymbol ? std::nullopt : length.first_positive();
  if (!least) return;
  Symbol& symbol = lengths_.symbols[length.symbol()];
  if (*least <= symbol.least) return;
  symbol.least = *least;
  has_news = true;
}

void Findings::has_channels(const Length& length, const Length& channels) {
  equal(length, channels);
  if (length.symbol() == kNoSymbol || length.at(kEndless - 1) <= channels.at(0)) return;
  const Symbol& symbol = lengths_.symbols[length.symbol()];
  const auto value = symbol.read ? symbol.read : is_equal(length, channels).first_positive();
  if (symbol.is_input && value) bind(Length::of(length.symbol(), symbol.least), *value);
}

void Findings::mark(const Length& length, bool Symbol::* flag) {
  if (length.symbol() != kNoSymbol) lengths_.symbols[length.symbol()].*flag = true;
}

void Findings::is_batch(const Length& length) {
  if (length.is_symbol()) lengths_.symbols[length.symbol()].is_batch = true;
}

void Findings::note(const Length& length) {
  if (length.symbol() == kNoSymbol) return;
  Symbol& symbol = lengths_.symbols[length.symbol()];
  if (const Index period = std::lcm(symbol.period, length.period()); period <= kLongestPeriod)
    symbol.period = period;
  for (const Index threshold : length.thresholds()) symbol.thresholds.insert(threshold);
}

Shape Lengths::open_axes(TensorId id) const {
  Shape axes;
  for (Index axis = 0; facts[id].sizes && axis < std::ssize(*facts[id].sizes); ++axis) {
    if ((*facts[id].sizes)[axis].varies()) axes.push_back(axis);
  }
  return axes;
}

std::optional<Index> Lengths::as_read(const Length& length) const {
  if (length.symbol() == kNoSymbol) return length.constant();
  const auto& read = symbols[length.symbol()].read;
  return read ? std::optional(length.at(*read)) : std::nullopt;
}

Lengths infer_lengths(const Graph& graph, const Shapes& open_shapes) {
  return Inference(graph, open_shapes).run();
}

}  // namespace wavefold
