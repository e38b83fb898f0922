// The compiler does not copy a slice, so a tensor can start inside a tile. Most ops pass that
// offset on to their output.
#pragma once

#include <array>
#include <bitset>
#include <unordered_map>

#include "graph/graph.h"

namespace wavefold {

/// Bit i is set if a tensor may start at an offset of i, modulo 8. A tile's height and width both
/// divide 8.
using Offsets = std::bitset<8>;

/// Follows those offsets from node to node, on tensors of rank 3 and 4.
class SliceOffsets {
 public:
  [[nodiscard]] Offsets along(TensorId id, Index axis) const;

  /// Must be called for each node, in the graph's order.
  void follow(const Graph& graph, const Node& node);

 private:
  using ByAxis = std::array<Offsets, 4>;
  static constexpr ByAxis kAligned = {1, 1, 1, 1};

  std::unordered_map<TensorId, ByAxis> unaligned_;
};

}  // namespace wavefold
