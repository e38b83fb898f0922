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
  ShortMacs,  ///< Kernels of 2 and 3.
  KernelMacs,
  SlowMacs,  ///< Dilated, or longer than the fast convolution allows.
  SlowTapPositions,
  DilatedElements,
  /// Strips of a slow kernel that runs down columns, counted for each tap and each tile of
  /// channels.
  SlowColumnStrips,
  /// Of a kernel that runs down columns narrower than a tile, not counting the tile's padding.
  ColumnMacs,
  ResamplingMacs,
  DepthwiseMacs,
  GroupedMacs,  ///< Of groups of several channels, with each group padded to whole tiles.
  GroupOps,     ///< The compiler makes a separate op for each group of several channels.
  PlaneMacs,    ///< Of a kernel that is both high and wide.
  LongRowMacs,  ///< Of a kernel with more than 16 taps along one axis.
  LongDepthwiseElements,
  ConvInputs,
  PaddedConvInputs,
  UnsharedConvInputs,  ///< Too few strips leave some of the chip's threads idle.
  ConvOutputs,
  WeightBytes,
  ReusedWeightBytes,  ///< Of weights that an earlier op has read.
  CheapElements,
  UnsharedElements,
  AddedElements,
  BroadcastElements,
  ConstantElements,  ///< Combined with a constant for each channel.
  TableElements,
  TablePositions,
  FineTableElements,  ///< The compiler cuts a Sigmoid, or a Tanh ahead of a Mul, into small ops.
  SlowTiles,
  SlowElements,  ///< Elements of slow ops, not counting the tiles' padding.
  WaveElements,  ///< Of Sin and Cos.
  WavePadding,   ///< The padding that fills the rows of a Sin or Cos up to whole vectors.
  SmallWaveElements,
  GeluWidth,  ///< The estimate of an unfused GELU depends more on its width than on its size.
  GeluRowElements,
  WideGeluElements,
  NormElements,
  AlignedMoves,
  UnalignedSlices,
  UnalignedJoins,
  ChannelMoves,
  FlatMoves,      ///< Moves of data that is not held in tiles.
  SteppedSlices,  ///< Slices with a step, and Pads that reflect or repeat.
  SteppedElements,
  Reshapes,  ///< From tiles to other tiles.
  /// The compiler does not cut a reshape into strips if it changes the number of rows.
  UnsharedReshapes,
  FlatTransposes,
  FoldedTransposes,
  FoldedTransposeOps,
  TransposedPadding,
  Edges,
  EdgeElements,
  CrowdedBytes,  ///< Of tensors that do not fit VTCM beside their neighbours.
  SpilledBytes,
  SpilledConvInputs,
  SpilledWholes,  ///< Of ops that the compiler does not cut into pieces.
  Count,
};

inline constexpr std::size_t kWorkKinds = static_cast<std::size_t>(Work::Count);

struct NodeWork {
  Precision precision = Precision::Float16;
  std::array<double, kWorkKinds> amounts{};

  double& operator[](Work kind) { return amounts[static_cast<std::size_t>(kind)]; }
};

/// The work of each node of a graph whose quantization is annotated. Float ops run in `precision`.
std::vector<NodeWork> count_work(const Graph& graph, const Target& estimator, Precision precision);

}  // namespace wavefold
