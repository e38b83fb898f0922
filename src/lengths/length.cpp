#include "lengths/length.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace wavefold {
namespace {

using Stretch = Length::Stretch;
using Formula = std::function<Index(Index)>;

// Each line takes memory, and no audio network's strides multiply to more than this.
constexpr Index kMostLines = Index{1} << 16;
constexpr Index kMostStretches = 256;
// Within these limits, no value overflows at any length.
constexpr Index kLargestStart = Index{1} << 60;
constexpr Index kLargestGrowth = Index{1} << 30;

Index end_of(const std::vector<Stretch>& stretches, std::size_t index) {
  return index + 1 < stretches.size() ? stretches[index + 1].from : kEndless;
}

Stretch lines_through(const Formula& formula, Index from, Index end, Index period) {
  Stretch stretch{.from = from};
  for (Index at = from; at < std::min(from + period, end); ++at) {
    const Index start = formula(at);
    stretch.lines.push_back({start, at + period < end ? formula(at + period) - start : 0});
  }
  return stretch;
}

bool agrees(const Stretch& stretch, const Formula& formula, Index from, Index end) {
  for (Index at = from; at < end; ++at) {
    if (stretch.at(at) != formula(at)) return false;
  }
  return true;
}

/// Whether `other` continues the formula of `stretch`. Two points fix a line, so it is enough to
/// compare two common periods.
bool continues(const Stretch& stretch, const Stretch& other, Index other_end) {
  const Index period = std::lcm(std::ssize(stretch.lines), std::ssize(other.lines));
  return agrees(
      stretch, [&](Index at) { return other.at(at); }, other.from,
      std::min(other_end, other.from + (2 * period)));
}

/// Appends the formula for the values in [from, end), with as few lines as it needs. For each
/// remainder modulo `period`, the formula is a line or a parabola. Returns false for a parabola, or
/// if the result is too large.
bool append(std::vector<Stretch>& stretches, const Formula& formula, Index from, Index end,
            Index period) {
  if (from >= end) return true;
  period = std::min(period, end - from);
  if (period > kMostLines || std::ssize(stretches) > kMostStretches) return false;
  const auto is_modest = [](const Stretch::Line& line) {
    return std::abs(line.start) < kLargestStart && std::abs(line.growth) < kLargestGrowth;
  };
  for (Index fewer = 1; fewer <= period; ++fewer) {
    if (period % fewer != 0) continue;
    Stretch stretch = lines_through(formula, from, end, fewer);
    if (!std::ranges::all_of(stretch.lines, is_modest) ||
        !agrees(stretch, formula, from, std::min(end, from + (3 * period)))) {
      continue;
    }
    while (!stretches.empty() && continues(stretch, stretches.back(), stretch.from)) {
      stretch = lines_through([&](Index at) { return stretch.at(at); }, stretches.back().from,
                              kEndless, std::ssize(stretch.lines));
      stretches.pop_back();
    }
    if (stretches.empty() || !continues(stretches.back(), stretch, end))
      stretches.push_back(std::move(stretch));
    return true;
  }
  return false;
}

/// The first and the last value of the symbol at which one of the stretch's lines changes sign.
std::pair<Index, Index> crossings(const Stretch& stretch, Index end) {
  std::pair<Index, Index> found(end, 0);
  const Index period = std::ssize(stretch.lines);
  for (Index r = 0; r < period; ++r) {
    const auto [start, growth] = stretch.lines[r];
    if (growth == 0 || (start > 0) == (growth > 0)) continue;
    const Index steps = growth > 0 ? floor_div(-start, growth) + 1 : ceil_div(start, -growth);
    const Index at = stretch.from + r + (std::min(steps, kEndless) * period);
    if (at < end) found = {std::min(found.first, at), std::max(found.second, at)};
  }
  return {found.first, std::max(found.first, found.second)};
}

}  // namespace

Index Stretch::at(Index value) const {
  const Line& line = lines[floor_mod(value - from, std::ssize(lines))];
  return line.start + (floor_div(value - from, std::ssize(lines)) * line.growth);
}

Length::Length(SymbolId symbol, std::vector<Stretch> stretches) {
  if (stretches.empty()) return;
  const auto& lines = stretches[0].lines;
  if (stretches.size() > 1 || lines.size() > 1 || lines[0].growth != 0) {
    symbol_ = symbol;
  } else {
    stretches[0].from = 0;
  }
  stretches_ = std::make_shared<const std::vector<Stretch>>(std::move(stretches));
}

Length::Length(Index constant)
    : Length(kNoSymbol, {{0, {{std::clamp(constant, -kLargestStart / 4, kLargestStart / 4), 0}}}}) {
}

Length Length::of(SymbolId symbol, Index least) { return {symbol, {{least, {{least, 1}}}}}; }
Length Length::unknown() { return {kNoSymbol, {}}; }

std::optional<Index> Length::constant() const {
  return is_known() && symbol_ == kNoSymbol ? std::optional(at(0)) : std::nullopt;
}

bool Length::is_symbol() const {
  return symbol_ != kNoSymbol && *this == of(symbol_, stretches_->front().from);
}

const Stretch& Length::stretch_at(Index value) const {
  const auto after = std::ranges::upper_bound(*stretches_, value, {}, &Stretch::from);
  return after == stretches_->begin() ? *after : *std::prev(after);
}

Index Length::at(Index value) const { return stretch_at(value).at(value); }

std::optional<Index> Length::first_positive() const {
  const Length signs = is_positive(*this);
  if (!signs.is_known()) return std::nullopt;
  for (const Stretch& stretch : *signs.stretches_) {
    const Index from = std::max(stretch.from, stretches_->front().from);
    for (Index value = from; value < from + (2 * std::ssize(stretch.lines)); ++value) {
      if (signs.at(value) > 0) return value;
    }
  }
  return std::nullopt;
}

Index Length::period() const { return is_known() ? std::ssize(stretches_->back().lines) : 1; }

std::vector<Index> Length::thresholds() const {
  std::vector<Index> values;
  for (std::size_t i = 1; is_known() && i < stretches_->size(); ++i)
    values.push_back((*stretches_)[i].from);
  return values;
}

Length Length::combined(const Length& a, const Length& b, Index (*operation)(Index, Index)) {
  const SymbolId symbol = std::max(a.symbol_, b.symbol_);
  if (!a.is_known() || !b.is_known() || (a.varies() && b.varies() && a.symbol_ != b.symbol_))
    return unknown();
  std::vector<Index> cuts = a.thresholds();
  std::ranges::copy(b.thresholds(), std::back_inserter(cuts));
  cuts.push_back(kEndless);
  std::ranges::sort(cuts);
  std::vector<Stretch> stretches;
  Index from = std::max(a.stretches_->front().from, b.stretches_->front().from);
  for (const Index end : cuts) {
    const Stretch& left = a.stretch_at(from);
    const Stretch& right = b.stretch_at(from);
    const auto formula = [&](Index at) { return operation(left.at(at), right.at(at)); };
    if (!append(stretches, formula, from, end,
                std::lcm(std::ssize(left.lines), std::ssize(right.lines)))) {
      return unknown();
    }
    from = std::max(from, end);
  }
  return {symbol, std::move(stretches)};
}

Length operator+(const Length& a, const Length& b) {
  if (b.constant() == 0) return a;
  return Length::combined(a, b, [](Index x, Index y) { return x + y; });
}

Length operator*(const Length& a, const Length& b) {
  if (a.constant() == 0 || b.constant() == 1) return a;
  if (b.constant() == 0 || a.constant() == 1) return b;
  return Length::combined(a, b, [](Index x, Index y) {
    const double size = std::abs(static_cast<double>(x) * static_cast<double>(y));
    return size < static_cast<double>(kLargestStart) ? x * y : kLargestStart;
  });
}

Length floor_div(const Length& a, Index divisor) {
  if (!a.is_known() || divisor < 1 || divisor > kLargestGrowth) return Length::unknown();
  if (divisor == 1) return a;
  std::vector<Stretch> stretches;
  for (std::size_t i = 0; i < a.stretches_->size(); ++i) {
    const Stretch& stretch = (*a.stretches_)[i];
    Index common = divisor;
    for (const Stretch::Line& line : stretch.lines) common = std::gcd(common, line.growth);
    const auto formula = [&](Index at) { return floor_div(stretch.at(at), divisor); };
    if (!append(stretches, formula, stretch.from, end_of(*a.stretches_, i),
                std::ssize(stretch.lines) * (divisor / common))) {
      return Length::unknown();
    }
  }
  return {a.symbol_, std::move(stretches)};
}

Length is_positive(const Length& a) {
  if (!a.is_known()) return a;
  std::vector<Stretch> stretches;
  for (std::size_t i = 0; i < a.stretches_->size(); ++i) {
    const Stretch& stretch = (*a.stretches_)[i];
    const Index end = end_of(*a.stretches_, i);
    const Index period = std::ssize(stretch.lines);
    const auto [first, last] = crossings(stretch, end);
    const auto formula = [&](Index at) { return Index{stretch.at(at) > 0 ? 1 : 0}; };
    if (!append(stretches, formula, stretch.from, first, period) ||
        !append(stretches, formula, first, last, last - first) ||
        !append(stretches, formula, last, end, period)) {
      return Length::unknown();
    }
  }
  return {a.symbol_, std::move(stretches)};
}

bool operator==(const Length& a, const Length& b) {
  if (!a.is_known() || a.symbol_ != b.symbol_) return false;
  return a.stretches_ == b.stretches_ || (a - b).constant() == 0;
}

}  // namespace wavefold
