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
  Index least = 0;            ///< Below this, the model fails.
  std::optional<Index> read;  ///< Its value in the run that the graph shows.
  bool is_time = false;       ///< A kernel of several samples slides along it.
  bool is_mapped = false;     ///< A pointwise convolution runs along it.
  bool is_across = false;     ///< A kernel lies across it, as in a 1xW network.
  bool is_batch = false;
  bool may_be_one = false;      ///< It is broadcast against another input's axis, so it may be 1.
  std::optional<Length> bound;  ///< What an op needs it to equal.
  Index period = 1;             ///< After this step, the remainders of all its expressions repeat.
  std::set<Index> thresholds;
};

/// top / bottom. Unless `bottom` is a power of two, the model holds it rounded to a float.
struct Number {
  Length top = Length::unknown();
  Index bottom = 1;

  /// Unknown for a fraction.
  [[nodiscard]] Length whole() const { return bottom == 1 ? top : Length::unknown(); }
};
using Numbers = std::vector<Number>;

struct Fact {
  std::optional<Sizes> sizes;  ///< None if even the rank is unknown.
  /// Of a small tensor that is computed from shapes, in row-major order. Otherwise empty.
  Numbers values;
  bool is_fixed = false;  ///< Its values are the same in every run.
  Number last;            ///< Of a Range: where a comparison with it has its threshold.
};

struct Lengths {
  std::vector<Symbol> symbols;
  std::vector<Fact> facts;  ///< By tensor.

  /// The axes of a tensor whose size varies.
  [[nodiscard]] Shape open_axes(TensorId id) const;
  /// Its value in the run that the graph shows, if that is known.
  [[nodiscard]] std::optional<Index> as_read(const Length& length) const;
};

/// It needs no run: a tensor's `shape` may be absent. Where one is given, a rule that contradicts
/// it is not believed. An input's axes are fixed where a weight decides them, and where they are a
/// batch.
Lengths infer_lengths(const Graph& graph, const Shapes& open_shapes);

}  // namespace wavefold
