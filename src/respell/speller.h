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

/// The sets of a partition whose first items are a graph's nodes. Each group holds only the nodes
/// that `is_member` marks.
std::vector<Group> groups_in(Partition& partition, const std::vector<bool>& is_member);

/// No respelling writes a constant with more elements than this.
inline constexpr Index kMostWrittenWeights = Index{1} << 24;

class Speller : public Builder {
 public:
  /// `scratch` starts as a copy of `source`, and gains the tensors of every replacement.
  Speller(Graph& scratch, const Graph& own_source, const std::set<std::string>& left_alone,
          Precision own_precision);

  const Graph& source;
  const Links links;
  const Precision precision;

  /// Whether a site may cover the node, which must be a standard op, not constant, and of fixed
  /// shapes.
  [[nodiscard]] bool may_change(const Node& candidate) const;

  /// Whether one of the node's outputs is a graph output, or is read by another node.
  [[nodiscard]] bool is_read(const Node& candidate) const;

  void begin(const Group& group, Index own_variant);
  /// Fills in the site's nodes. False if the respelling gave no output, or an output of the wrong
  /// type.
  bool finish(Site& site);

  /// Which of its variants the respelling is asked for, counted from 0.
  [[nodiscard]] Index variant() const { return variant_; }
  [[nodiscard]] const Group& group() const { return group_; }
  /// The last node of the group. For most respellings it is the only node.
  [[nodiscard]] const Node& node() const { return source.nodes[group_.back()]; }
  [[nodiscard]] TensorId input(std::size_t position = 0) const {
    return input_at(node(), position);
  }
  [[nodiscard]] Shape output_shape() const { return shape(node().outputs.at(0)); }
  [[nodiscard]] Index rank(TensorId id) const { return std::ssize(shape(id)); }
  /// Resolves an axis of `x` that may be negative. Throws if `x` has no such axis.
  [[nodiscard]] Index axis_of(TensorId x, Index axis) const;
  /// Whether the tensor is float, and not dequantized.
  [[nodiscard]] bool is_plain_float(TensorId id) const;
  /// The values of a constant that is not dequantized.
  [[nodiscard]] std::optional<std::vector<float>> floats_of(TensorId id) const;
  /// Whether the tensor is a constant with one element, which is close to `value`.
  [[nodiscard]] bool is_number(TensorId id, double value) const;

  /// The node of the source that writes `id`, if a site may cover it and it is one of `ops`.
  [[nodiscard]] const Node* writer_of(TensorId id,
                                      std::initializer_list<std::string_view> ops) const;
  /// Like `writer_of`, and also adds the node to those that the site covers.
  const Node* cover(TensorId id, std::initializer_list<std::string_view> ops);
  void cover(const Node& covered) {
    covered_.insert(static_cast<std::int32_t>(&covered - source.nodes.data()));
  }
  /// The tensor from which `id` is made by reshapes alone. The site covers those reshapes.
  TensorId ahead_of_reshapes(TensorId id);
  /// Whether the tensor is a graph output, or is read by a node outside the group.
  [[nodiscard]] bool is_read_outside(TensorId id) const;

  /// Records that `value`, reshaped, replaces the source's tensor `original`.
  void give(TensorId original, TensorId value);
  /// Records that `value` replaces the node's first output. Always returns true, so that a
  /// respelling can end with this call.
  bool give(TensorId value);
  /// Writes one op whose outputs replace all of the node's outputs. Always returns true.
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
  /// Pads an axis with zeros. A negative amount crops.
  TensorId extend(TensorId x, Index axis, Padding amounts);
  /// Reverses an axis with a Gather, since a Slice with a negative step is slow.
  TensorId reversed(TensorId x, Index axis);
  /// A Conv or a ConvTranspose whose output has these spatial sizes, which decide the padding at
  /// the end. `slides` give the other attributes, and their `pad_before` may be negative.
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
  // Maps a tensor of the replacement to the source's tensor that it replaces.
  std::map<TensorId, TensorId> given_;
  std::size_t first_tensor_ = 0;
};

}  // namespace wavefold
