// A whole number as a function of one symbol, such as the length of an input.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// An index into Lengths::symbols.
using SymbolId = std::int32_t;
inline constexpr SymbolId kNoSymbol = -1;

/// No symbol reaches this value. Exporters write "to the end" as this number or a larger one.
inline constexpr Index kEndless = 1'000'000'000;

/// An expression in +, *, floor division, min and max. It is kept in a normal form: between two
/// thresholds, it is a straight line for each remainder of the symbol. So two expressions are equal
/// exactly when they agree at every length, however each was spelled.
///
/// What does not fit that form, such as a sum of two symbols or a square, is unknown. Any
/// expression of an unknown is unknown, and equals nothing.
class Length {
 public:
  Length(Index constant = 0);  // NOLINT(google-explicit-constructor)
  /// The symbol itself, for the values from `least` on.
  static Length of(SymbolId symbol, Index least);
  static Length unknown();

  [[nodiscard]] bool is_known() const { return stretches_ != nullptr; }
  [[nodiscard]] bool varies() const { return !constant(); }
  [[nodiscard]] std::optional<Index> constant() const;
  [[nodiscard]] SymbolId symbol() const { return symbol_; }
  /// Whether the expression is just its symbol.
  [[nodiscard]] bool is_symbol() const;

  /// The expression's value when the symbol equals `value`. The expression must be known.
  [[nodiscard]] Index at(Index value) const;
  /// The least value of the symbol at which the expression is positive, if such a value is found
  /// near a threshold.
  [[nodiscard]] std::optional<Index> first_positive() const;
  /// The period, in the symbol, with which the expression's pattern repeats past its last
  /// threshold.
  [[nodiscard]] Index period() const;
  /// The values of the symbol at which the expression switches to another formula.
  [[nodiscard]] std::vector<Index> thresholds() const;

  friend Length operator+(const Length& a, const Length& b);
  friend Length operator*(const Length& a, const Length& b);
  friend Length floor_div(const Length& a, Index divisor);
  /// 1 where `a` is above zero, and else 0.
  friend Length is_positive(const Length& a);
  friend bool operator==(const Length& a, const Length& b);

  /// One formula. Where the symbol is from + q * lines.size() + r, the expression's value is
  /// lines[r].start + q * lines[r].growth.
  struct Stretch {
    struct Line {
      Index start;
      Index growth;
    };
    Index from;
    std::vector<Line> lines;

    [[nodiscard]] Index at(Index value) const;
  };

 private:
  Length(SymbolId symbol, std::vector<Stretch> stretches);
  static Length combined(const Length& a, const Length& b, Index (*operation)(Index, Index));
  [[nodiscard]] const Stretch& stretch_at(Index value) const;

  SymbolId symbol_ = kNoSymbol;
  std::shared_ptr<const std::vector<Stretch>> stretches_;
};

inline Length operator-(const Length& a) { return a * -1; }
inline Length operator-(const Length& a, const Length& b) { return a + (-b); }
inline Length larger(const Length& a, const Length& b) {
  return b + ((a - b) * is_positive(a - b));
}
inline Length smaller(const Length& a, const Length& b) { return a + b - larger(a, b); }
/// 1 where `a` equals `b`, and else 0.
inline Length is_equal(const Length& a, const Length& b) {
  return 1 - is_positive(a - b) - is_positive(b - a);
}
inline Length ceil_div(const Length& a, Index divisor) { return -floor_div(-a, divisor); }
/// Rounds towards zero, as C++ does.
inline Length truncated_div(const Length& a, Index divisor) {
  return floor_div(a + ((divisor - 1) * is_positive(-a)), divisor);
}
inline Length floor_mod(const Length& a, Index divisor) {
  return a - (floor_div(a, divisor) * divisor);
}

}  // namespace wavefold
