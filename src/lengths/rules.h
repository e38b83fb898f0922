// The rules that give an op's output sizes and small values, and what they may ask.
#pragma once

#include "lengths/lengths.h"

namespace wavefold {

/// A tensor with more elements holds data, and no arithmetic on shapes.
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
  /// The same, if each is a constant.
  [[nodiscard]] std::optional<Shape> constants(std::size_t position, std::string_view name,
                                               const Shape& fallback = {}) const;
  /// The same as axes of a tensor of that rank, counted from its start.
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

  /// The op fails unless the two are equal. Gives the better known of them.
  Length equal(const Length& a, const Length& b);
  /// The same for an op that also takes a size of 1 for either.
  Length broadcast(const Length& a, const Length& b);
  /// The op fails unless `length` is above zero.
  void positive(const Length& length);
  /// The op fails unless `length` equals a convolution's `channels`. That fixes an input's symbol.
  void has_channels(const Length& length, const Length& channels);
  /// Sets a flag of the length's symbol, if it has one.
  void mark(const Length& length, bool Symbol::* flag);
  void is_batch(const Length& length);
  /// Records its period and its thresholds, for the checks.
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
/// For each axis of a Slice's input. None if its axes or steps are not constants.
std::optional<std::vector<Kept>> kept_by_slice(const Operands& slice);

/// What a Pad adds before and after each axis. None for any other op, or if its axes are not known.
std::optional<std::vector<std::pair<Length, Length>>> pads_by_axis(const Operands& pad);

/// Those of the input's sizes that a Shape op gives.
Sizes sizes_in_shape_op(const Node& node, const Sizes& sizes);

/// For each output, as far as a rule knows them. A size may be unknown.
std::vector<std::optional<Sizes>> sizes_by_rule(const Operands& operands, Findings& findings);

/// The elements of the first output, whose shape is `shape`. Empty if no rule knows them.
Numbers values_by_rule(const Operands& operands, const Shape& shape);
/// The output's Fact::last. It notes the threshold of a comparison with a Range.
Number last_by_rule(const Operands& operands, Findings& findings);

}  // namespace wavefold
