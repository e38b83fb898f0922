// The compiler leaves a slice where it lies in its tiles, and most ops keep it there.
#pragma once

#include <array>
#include <bitset>
#include <unordered_map>

#include "graph/graph.h"

namespace wavefold {

/// Bit i is set if a tensor may start i places into a run of 8, which every tile's side divides.
using Offsets = std::bitset<8>;

/// Follows those offsets from node to node, on tensors of rank 3 and 4.
class SliceOffsets {
 public:
  [[nodiscard]] Offsets along(TensorId id, Index axis) const;

  /// Call it for each node, in their order.
  void follow(const Graph& graph, const Node& node);

 private:
  using ByAxis = std::array<Offsets, 4>;
  static constexpr ByAxis kAligned = {1, 1, 1, 1};

  std::unordered_map<TensorId, ByAxis> unaligned_;
};

}  // namespace wavefold
