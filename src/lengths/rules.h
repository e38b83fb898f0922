// The rules that give an op's output sizes and small values, and the facts available to them.
#pragma once

#include "lengths/lengths.h"

namespace wavefold {

/// A tensor with more elements than this is taken to hold data, not arithmetic on shapes.
inline constexpr Index kMostValues = 64;

/// A node, with what is known of its inputs.
class Operands {
 public:
  Operands(const Graph& graph, const Lengths& lengths, const Node& own)
      : node(own), graph_(graph), lengths_(lengths) {}

  const Node& node;

  [[nodiscard]] Index opset() const { return graph_.opset; }
  [[nodiscard]] bool has(std::size_t position) const {
    return input_at(node, position) != kNoTensor;
  }
  [[nodiscard]] ElementType output_type() const { return graph_.tensors[node.outputs[0]].type; }
  [[nodiscard]] const Fact& fact(std::size_t position) const;
  [[nodiscard]] std::optional<Index> as_read(const Length& length) const {
    return lengths_.as_read(length);
  }
  /// The input's shape, if it is the same in every run.
  [[nodiscard]] std::optional<Shape> fixed_shape(std::size_t position) const;
  /// Each element of a small input, known or not. None for any other input.
  [[nodiscard]] std::optional<Numbers> values(std::size_t position) const;
  /// A list of whole numbers, which older opsets give as the attribute `name`.
  [[nodiscard]] std::optional<Sizes> wholes(std::size_t position, std::string_view name,
                                            const Shape& fallback = {}) const;
  /// Like `wholes`, but None unless every number is a constant.
  [[nodiscard]] std::optional<Shape> constants(std::size_t position, std::string_view name,
                                               const Shape& fallback = {}) const;
  /// Like `constants`, read as axes of a tensor of rank `rank` and made non-negative.
  [[nodiscard]] std::optional<Shape> axes(std::size_t position, Index rank,
                                          const Shape& fallback = {}) const;

 private:
  const Graph& graph_;
  const Lengths& lengths_;
};

/// What a rule finds out about the symbols. It takes effect in the next pass over the graph.
class Findings {
 public:
  explicit Findings(Lengths& lengths) : lengths_(lengths) {}

  /// Records that the op fails unless `a` equals `b`. Returns the better known of the two.
  Length equal(const Length& a, const Length& b);
  /// Like `equal`, for an op that also accepts a size of 1 on either side.
  Length broadcast(const Length& a, const Length& b);
  /// Records that the op fails unless `length` is above zero.
  void positive(const Length& length);
  /// Records that the op fails unless `length` equals a convolution's `channels`, which fixes the
  /// value of an input's symbol.
  void has_channels(const Length& length, const Length& channels);
  /// Sets a flag of the length's symbol, if it has one.
  void mark(const Length& length, bool Symbol::* flag);
  void is_batch(const Length& length);
  /// Records the length's period and thresholds, which decide the lengths to test.
  void note(const Length& length);

  bool has_news = false;

 private:
  bool bind(const Length& symbol, const Length& to);

  Lengths& lengths_;
};

std::optional<Shape> constants_in(const Sizes& sizes);
/// An axis that may count from the end. None if the rank has no such axis.
std::optional<Index> axis_within(Index axis, std::size_t rank);

/// What a Slice keeps of one axis: from `begin`, in steps, up to but not including `end`.
struct Kept {
  Length begin;
  Length end;
  Index step = 1;
};
/// What a Slice keeps of each axis of its input. None if its axes or steps are not constants.
std::optional<std::vector<Kept>> kept_by_slice(const Operands& slice);

/// What a Pad adds before and after each axis. None for any other op, or if its axes are not known.
std::optional<std::vector<std::pair<Length, Length>>> pads_by_axis(const Operands& pad);

/// The part of the input's `sizes` that a Shape op returns.
Sizes sizes_in_shape_op(const Node& node, const Sizes& sizes);

/// The sizes of each output, as far as a rule knows them. A size may be unknown.
std::vector<std::optional<Sizes>> sizes_by_rule(const Operands& operands, Findings& findings);

/// The elements of the first output, whose shape is `shape`. Empty if no rule knows them.
Numbers values_by_rule(const Operands& operands, const Shape& shape);
/// Returns the output's Fact::last, and records the threshold of a comparison with a Range.
Number last_by_rule(const Operands& operands, Findings& findings);

}  // namespace wavefold
