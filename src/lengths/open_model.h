// A model at one length, in which nothing that depends on the length passes for a constant.
#pragma once

#include "graph/marks.h"
#include "lengths/lengths.h"

namespace wavefold {

struct OpenModel {
  OpenModel(Graph read, const Shapes& open_shapes);

  /// Whether its shape or its values depend on a length.
  [[nodiscard]] bool varies(TensorId id) const;
  /// Whether it has the same values in every run.
  [[nodiscard]] bool is_steady(TensorId id) const {
    return is_static[id] || lengths.facts[id].is_fixed;
  }
  [[nodiscard]] bool is_steady(const Node& node) const;
  /// Whether the node computes from shapes alone, and differs with a length.
  [[nodiscard]] bool follows_from_lengths(const Node& node) const;
  /// Its one open axis, if it has just one.
  [[nodiscard]] std::optional<Index> time_axis(TensorId id) const;
  /// The size of one axis. Unknown for a tensor whose rank is.
  [[nodiscard]] Length size(TensorId id, Index axis) const;

  /// The input from whose shape the result of a Shape node can be computed. Otherwise kNoTensor.
  [[nodiscard]] TensorId input_behind(const Node& node) const;
  /// The multiply-accumulates of the nodes, less those on constants and shapes alone.
  [[nodiscard]] double work_in(Marks nodes) const;

  /// Why the node does not do at every length what it does in `graph`, such as a Slice that drops
  /// another count of samples. Empty if it does. Only lengths where `where` is 1 count.
  [[nodiscard]] std::string why_by_length(const Node& node, const Length& where = 1) const;

  /// A value that depends on a length has no data, and so must be computed at run time. Two kinds
  /// keep theirs: integers, which `why_by_length` judges, and one number that is only broadcast.
  Graph graph;
  Lengths lengths;
  /// For each tensor: whether it is computed from shapes alone, and differs with a length.
  std::vector<bool> is_from_length;
  /// For each tensor: whether it holds floats that grow with a length, and so may outgrow fp16.
  std::vector<bool> grows;
  Links links;
  Marks is_static;  ///< See static_tensors.

 private:
  [[nodiscard]] bool regroups_alike(const Node& reshape) const;
};

}  // namespace wavefold
