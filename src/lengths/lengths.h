// Gives every axis of a graph an expression, and says which values depend on a length.
#pragma once

#include <set>

#include "lengths/length.h"
#include "wavefold/pieces.h"

namespace wavefold {

using Axis = std::pair<TensorId, Index>;
using Sizes = std::vector<Length>;

/// An open axis of an input, or an axis that no rule can express, such as a sum of durations.
struct Symbol {
  Axis origin;
  bool is_input = false;
  Index least = 0;            ///< The model fails below this value.
  std::optional<Index> read;  ///< The value in the run that gave the graph's shapes.
  bool is_time = false;       ///< A kernel of several samples slides along it.
  bool is_mapped = false;     ///< A pointwise convolution runs along it.
  bool is_across = false;     ///< A kernel lies across it, as in a 1xW network.
  bool is_batch = false;
  bool may_be_one = false;      ///< It is broadcast against another input's axis, so it may be 1.
  std::optional<Length> bound;  ///< The expression that an op requires the symbol to equal.
  Index period = 1;             ///< The common period of all expressions in this symbol.
  std::set<Index> thresholds;
};

/// top / bottom. Unless `bottom` is a power of two, the model holds it rounded to a float.
struct Number {
  Length top = Length::unknown();
  Index bottom = 1;

  /// The number as an integer. Unknown for a fraction.
  [[nodiscard]] Length whole() const { return bottom == 1 ? top : Length::unknown(); }
};
using Numbers = std::vector<Number>;

struct Fact {
  std::optional<Sizes> sizes;  ///< None if even the rank is unknown.
  /// The row-major values of a small tensor that is computed from shapes. Otherwise empty.
  Numbers values;
  bool is_fixed = false;  ///< Its values are the same in every run.
  /// A Range's last element, which is where a comparison with the Range has its threshold.
  Number last;
};

struct Lengths {
  std::vector<Symbol> symbols;
  std::vector<Fact> facts;  ///< By tensor.

  /// The axes of a tensor whose size varies.
  [[nodiscard]] Shape open_axes(TensorId id) const;
  /// The value of `length` in the run that gave the graph's shapes, if known.
  [[nodiscard]] std::optional<Index> as_read(const Length& length) const;
};

/// Infers every size. The model need not have been run, so a tensor's `shape` may be absent. A rule
/// that contradicts a given shape is ignored. An input's axis is fixed if a weight decides its
/// size, or if it is a batch.
Lengths infer_lengths(const Graph& graph, const Shapes& open_shapes);

}  // namespace wavefold
