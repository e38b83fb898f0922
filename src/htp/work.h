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
  SlowColumnStrips,  ///< For each tap and each tile of channels.
  ColumnMacs,        ///< Down columns that are narrower than a tile, without their padding.
  ResamplingMacs,
  DepthwiseMacs,
  GroupedMacs,  ///< With several channels in a group, each padded to a tile.
  GroupOps,     ///< The compiler makes an op of each such group.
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
  SlowElements,  ///< Without their padding.
  WaveElements,  ///< Of Sin and Cos.
  WavePadding,   ///< What their rows lack of whole vectors.
  SmallWaveElements,
  GeluWidth,  ///< The estimate of a GELU that is not fused follows its width more than its size.
  GeluRowElements,
  WideGeluElements,
  NormElements,
  AlignedMoves,
  UnalignedSlices,
  UnalignedJoins,
  ChannelMoves,
  FlatMoves,      ///< Of data that is not in tiles yet, or no longer.
  SteppedSlices,  ///< And Pads that reflect or repeat.
  SteppedElements,
  Reshapes,          ///< From tiles to other tiles.
  UnsharedReshapes,  ///< One that changes the number of rows is not cut into strips.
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

/// For each node of a graph whose quantization is annotated. Its float ops run in `precision`.
std::vector<NodeWork> count_work(const Graph& graph, const Target& estimator, Precision precision);

}  // namespace wavefold
