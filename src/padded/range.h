// The lengths that a padded part serves, and what holds at every one of them.
#pragma once

#include "lengths/lengths.h"

namespace wavefold {

/// The values of one symbol from `shortest()` to `longest()`. They are finitely many, so each
/// condition is tested for all of them. If a condition fails only for the first few values, those
/// values are dropped from the range, and the CPU will run them.
class LengthRange {
 public:
  /// With kNoSymbol, the range covers only constants.
  LengthRange(SymbolId symbol, Index shortest, Index longest)
      : symbol_(symbol), shortest_(shortest), longest_(longest) {}

  [[nodiscard]] SymbolId symbol() const { return symbol_; }
  [[nodiscard]] Index shortest() const { return shortest_; }
  [[nodiscard]] Index longest() const { return longest_; }

  /// Whether `length` is a constant, or an expression in this range's symbol.
  [[nodiscard]] bool covers(const Length& length) const {
    return length.is_known() && (!length.varies() || length.symbol() == symbol_);
  }
  bool is_zero(const Length& length);
  bool is_at_most(const Length& a, const Length& b) { return is_zero(is_positive(a - b)); }
  /// Whether `length` has the same value throughout the range.
  bool is_steady(const Length& length) {
    return covers(length) && is_zero(length - length.at(longest_));
  }
  bool never_falls(const Length& length);
  /// The law that gives the length from the symbol, if one does.
  std::optional<Law> law_of(const Length& length);

 private:
  bool holds_throughout(const std::function<bool(Index)>& holds_at);

  SymbolId symbol_;
  Index shortest_;
  Index longest_;
  std::vector<Length> rising_;
};

}  // namespace wavefold
