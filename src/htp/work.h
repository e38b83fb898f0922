// The kinds of work that the cost model prices, counted from shapes alone.
#pragma once

#include <array>

#include "graph/graph.h"

namespace wavefold {

/// Elements and multiply-accumulates are counted in millions, in whole tiles.
enum class Work : std::uint8_t {
  Ops,
  Strips,  ///< The compiler cuts a tensor into strips of one tile's height.
  PointMacs,
  KernelMacs,
  SlowMacs,  ///< Dilated, or longer than the fast convolution allows.
  SlowTapPositions,
  SlowStrips,
  ColumnMacs,  ///< Down columns that are narrower than a tile, without their padding.
  ResamplingMacs,
  DepthwiseMacs,
  ConvInputs,
  ConvOutputs,
  WeightBytes,
  CheapElements,
  BroadcastElements,
  TableElements,
  SlowElements,
  LoneGeluElements,
  WideGeluElements,  ///< After LeakyRelu, a GELU's cost grows with the width of its rows.
  NormElements,
  AlignedMoves,
  UnalignedSlices,
  UnalignedJoins,
  ChannelMoves,
  SteppedSlices,
  SteppedElements,
  Reshapes,  ///< From tiles to other tiles.
  Transposes,
  TransposedRows,
  EdgeElements,
  SpilledBytes,
  Count,
};

inline constexpr std::size_t kWorkKinds = static_cast<std::size_t>(Work::Count);

struct NodeWork {
  Precision precision = Precision::Float16;
  std::array<double, kWorkKinds> amounts{};

  double& operator[](Work kind) { return amounts[static_cast<std::size_t>(kind)]; }
};

/// For each node of a graph whose quantization is annotated. Its float ops run in `precision`.
std::vector<NodeWork> count_work(const Graph& graph, const Target& estimator, Precision precision);

}  // namespace wavefold
