// A model at one length, in which no value that depends on the length is treated as a constant.
#pragma once

#include "graph/marks.h"
#include "lengths/lengths.h"

namespace wavefold {

struct OpenModel {
  OpenModel(Graph read, const Shapes& open_shapes);

  /// Whether the tensor's shape or values depend on a length.
  [[nodiscard]] bool varies(TensorId id) const;
  /// Whether the tensor has the same values in every run.
  [[nodiscard]] bool is_steady(TensorId id) const {
    return is_static[id] || lengths.facts[id].is_fixed;
  }
  [[nodiscard]] bool is_steady(const Node& node) const;
  /// Whether the node computes from shapes alone, and differs with a length.
  [[nodiscard]] bool follows_from_lengths(const Node& node) const;
  /// The tensor's open axis, if it has exactly one.
  [[nodiscard]] std::optional<Index> time_axis(TensorId id) const;
  /// The size of one axis. Unknown if the tensor's rank is unknown.
  [[nodiscard]] Length size(TensorId id, Index axis) const;

  /// The input from whose shape the result of a Shape node can be computed. Otherwise kNoTensor.
  [[nodiscard]] TensorId input_behind(const Node& node) const;
  /// The multiply-accumulates of the nodes, less those on constants and shapes alone.
  [[nodiscard]] double work_in(Marks nodes) const;

  /// Why the node behaves differently at other lengths than in `graph`, such as a Slice that drops
  /// a different count of samples. Empty if its behaviour is the same. Only lengths at which
  /// `where` is 1 count.
  [[nodiscard]] std::string why_by_length(const Node& node, const Length& where = 1) const;

  /// A tensor that depends on a length has no `data`, and so must be computed at run time. Two
  /// kinds keep their `data`: integers, which `why_by_length` checks, and a single number that is
  /// only broadcast.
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
