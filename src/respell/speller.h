// The helper with which each respelling in table.cpp builds its replacement.
#pragma once

#include <set>

#include "graph/builder.h"
#include "graph/operands.h"
#include "graph/partition.h"
#include "graph/slide.h"
#include "respell/site.h"

namespace wavefold {

/// Indices of nodes, in the graph's order.
using Group = std::vector<std::int32_t>;

/// The sets of a partition whose first items are a graph's nodes, without the other nodes.
std::vector<Group> groups_in(Partition& partition, const std::vector<bool>& is_member);

/// No row makes a constant with more elements.
inline constexpr Index kMostWrittenWeights = Index{1} << 24;

class Speller : public Builder {
 public:
  /// `scratch` starts as a copy of `source`, and gains the tensors of every replacement.
  Speller(Graph& scratch, const Graph& own_source, const std::set<std::string>& left_alone,
          Precision own_precision);

  const Graph& source;
  const Links links;
  const Precision precision;

  /// Whether a site may cover the node: it is standard, computed, and of fixed shapes.
  [[nodiscard]] bool may_change(const Node& candidate) const;

  /// Whether an output or another node reads one of its outputs.
  [[nodiscard]] bool is_read(const Node& candidate) const;

  void begin(const Group& group, Index own_variant);
  /// Fills in the site's nodes. False if the row gave no output, or one of another shape or type.
  bool finish(Site& site);

  /// Which of its spellings the row is asked for, from 0.
  [[nodiscard]] Index variant() const { return variant_; }
  [[nodiscard]] const Group& group() const { return group_; }
  /// The last node of the group, which for most rows is the only one.
  [[nodiscard]] const Node& node() const { return source.nodes[group_.back()]; }
  [[nodiscard]] TensorId input(std::size_t position = 0) const {
    return input_at(node(), position);
  }
  [[nodiscard]] Shape output_shape() const { return shape(node().outputs.at(0)); }
  [[nodiscard]] Index rank(TensorId id) const { return std::ssize(shape(id)); }
  /// An attribute that names an axis of `x`, counted from the start. Throws if there is none such.
  [[nodiscard]] Index axis_of(TensorId x, Index axis) const;
  /// Whether it is float, and not dequantized.
  [[nodiscard]] bool is_plain_float(TensorId id) const;
  /// The values of a constant that is not dequantized.
  [[nodiscard]] std::optional<std::vector<float>> floats_of(TensorId id) const;
  /// Whether it is a constant with one element, near to `value`.
  [[nodiscard]] bool is_number(TensorId id, double value) const;

  /// The node of the source that writes `id`, if a site may cover it and it is one of `ops`.
  [[nodiscard]] const Node* writer_of(TensorId id,
                                      std::initializer_list<std::string_view> ops) const;
  /// The same, and the site now covers it.
  const Node* cover(TensorId id, std::initializer_list<std::string_view> ops);
  void cover(const Node& covered) {
    covered_.insert(static_cast<std::int32_t>(&covered - source.nodes.data()));
  }
  /// The tensor ahead of any changes of shape alone, which the site now covers.
  TensorId ahead_of_reshapes(TensorId id);
  /// Whether an output or a node outside the group reads the tensor.
  [[nodiscard]] bool is_read_outside(TensorId id) const;

  /// Says that `value`, reshaped, stands for a tensor of the source.
  void give(TensorId original, TensorId value);
  /// For the node's first output. Always true, so that a row can end with it.
  bool give(TensorId value);
  /// One op that gives each of the node's outputs. Always true.
  bool give_all(Node written);

  /// A constant of the type of `like`.
  TensorId floats(std::vector<float> values, const Shape& sizes, TensorId like);
  TensorId number(double value, TensorId like);
  /// A constant Int32 or Int64 scalar of the type of `like`.
  TensorId integer(Index value, TensorId like);

  /// An op whose operands broadcast.
  TensorId apply(const std::string& op, const std::vector<TensorId>& operands,
                 Attributes attributes = {});
  /// An op with the type and attributes of `model`.
  TensorId apply_like(const Node& model, std::vector<TensorId> operands, Shape sizes);
  TensorId matmul(TensorId left, TensorId right);
  TensorId gather(TensorId x, const Shape& indices, Index axis);
  /// With zeros. A negative amount crops.
  TensorId extend(TensorId x, Index axis, Padding amounts);
  /// By a Gather, since a Slice with a negative step is slow.
  TensorId reversed(TensorId x, Index axis);
  /// A Conv or a ConvTranspose with outputs of these spatial sizes, which decide the padding at the
  /// end. The slides give the rest, and the padding ahead may be negative.
  TensorId convolve(TensorId x, TensorId weights, TensorId bias, const std::vector<Slide>& slides,
                    const Shape& sizes);
  TensorId convolve_transposed(TensorId x, TensorId weights, TensorId bias,
                               const std::vector<Slide>& slides, const Shape& sizes,
                               Index groups = 1);

 private:
  Graph& scratch_;
  const std::set<std::string>& left_alone_;
  Group group_;
  Index variant_ = 0;
  std::set<std::int32_t> covered_;
  std::map<TensorId, TensorId> given_;  // By the replacement's own tensor.
  std::size_t first_tensor_ = 0;
};

}  // namespace wavefold
