// The compiler leaves a slice where it lies in its tiles, and most ops keep it there.
#pragma once

#include <array>
#include <bitset>
#include <unordered_map>

#include "graph/graph.h"

namespace wavefold {

/// Bit i is set if a tensor may start i places into a run of 8, which every tile's side divides.
using Offsets = std::bitset<8>;

/// Follows those offsets through the ops of a Builder, on tensors of rank 4.
class SliceOffsets {
 public:
  [[nodiscard]] Offsets along(TensorId id, Index axis) const;

  /// Any new node. A Slice or a Pad then needs shift().
  void follow(const Graph& graph, const Node& node);
  void shift(TensorId from, TensorId to, Index axis, Index places);

 private:
  using ByAxis = std::array<Offsets, 4>;
  static constexpr ByAxis kAligned = {1, 1, 1, 1};

  ByAxis& of(TensorId id);

  std::unordered_map<TensorId, ByAxis> unaligned_;
};

}  // namespace wavefold
