// Written by benchmarks/fit_cost_model.py.
#pragma once

#include "htp/work.h"

namespace wavefold {

/// Microseconds for a unit of work, in fp16, w8a16 and w8a8.
struct Prices {
  Work kind;
  std::array<double, 3> on_sa8255;
  std::array<double, 3> on_sa8797;
};

// clang-format off
inline constexpr std::array<Prices, kWorkKinds> kPrices = {{
    {Work::Ops,                   {0.4923, 0.3806, 0.241},        {0.1999, 0.1832, 0.103}},
    {Work::Strips,                {0.2014, 0.125, 0.09168},       {0.1075, 0.09693, 0.05112}},
    {Work::PointMacs,             {0.2015, 0.144, 0.1004},        {0.04708, 0.04046, 0.02235}},
    {Work::ShortMacs,             {0.5, 0.2441, 0.1437},          {0.09428, 0.09413, 0.03948}},
    {Work::KernelMacs,            {0.4763, 0.2351, 0.1693},       {0.1702, 0.09243, 0.05483}},
    {Work::SlowMacs,              {0.2226, 0.1007, 0.06794},      {0.08033, 0.08185, 0.03993}},
    {Work::SlowTapPositions,      {3919, 1591, 776.7},            {1124, 760.2, 378.5}},
    {Work::DilatedElements,       {299.2, 174.3, 126.4},          {25.75, 20.25, 13.18}},
    {Work::SlowColumnStrips,      {0.6367, 0.4489, 0.2851},       {0.4198, 0.3359, 0.2227}},
    {Work::ColumnMacs,            {0.15, 0.09839, 0.06456},       {0.3, 0.2519, 0.1963}},
    {Work::ResamplingMacs,        {0.7598, 0.4093, 0.2195},       {0.1204, 0.09919, 0.05786}},
    {Work::DepthwiseMacs,         {15.23, 10.56, 6.801},          {4.758, 3.834, 2.548}},
    {Work::GroupedMacs,           {0.09853, 0.06624, 0.04137},    {0.04356, 0.03461, 0.02652}},
    {Work::GroupOps,              {1.53, 1.059, 0.6795},          {0.9059, 0.7244, 0.4829}},
    {Work::PlaneMacs,             {0.3525, 0.2468, 0.1874},       {0.1636, 0.1145, 0.1112}},
    {Work::LongRowMacs,           {0.4134, 0.2538, 0.1334},       {0.1242, 0.1107, 0.08587}},
    {Work::LongDepthwiseElements, {1252, 861.6, 565.2},           {252.3, 201, 133}},
    {Work::ConvInputs,            {5.406, 3.645, 2.381},          {1.426, 1.133, 0.7282}},
    {Work::PaddedConvInputs,      {10.63, 7.176, 4.252},          {4.613, 3.798, 2.384}},
    {Work::UnsharedConvInputs,    {4.132, 2.827, 1.788},          {1.609, 1.271, 0.8615}},
    {Work::ConvOutputs,           {11.75, 7.691, 4.68},           {4.452, 3.614, 2.181}},
    {Work::WeightBytes,           {19.28, 12.77, 9.945},          {9.508, 9.153, 5.753}},
    {Work::ReusedWeightBytes,     {3.942, 2.613, 1.738},          {1.476, 1.158, 0.7799}},
    {Work::CheapElements,         {17.67, 11.05, 7.379},          {7.753, 6.326, 3.886}},
    {Work::UnsharedElements,      {7.916, 5.674, 3.538},          {3.577, 2.74, 1.882}},
    {Work::AddedElements,         {17.26, 11.38, 7.257},          {7.57, 5.717, 3.757}},
    {Work::BroadcastElements,     {45.75, 31.47, 20.53},          {20.97, 16.75, 11.01}},
    {Work::ConstantElements,      {127.8, 71.51, 49.22},          {46.28, 29.95, 18.09}},
    {Work::TableElements,         {66.64, 42.98, 29.25},          {85.22, 60.29, 34.19}},
    {Work::TablePositions,        {9679, 6196, 3672},             {2048, 1589, 993.7}},
    {Work::FineTableElements,     {365.8, 162.9, 96.83},          {58.2, 38.99, 25.44}},
    {Work::SlowTiles,             {53.19, 35.24, 22.2},           {35.3, 29.06, 15.96}},
    {Work::SlowElements,          {90.05, 67.01, 38.6},           {51.95, 52.07, 28.83}},
    {Work::WaveElements,          {613.7, 407, 235.7},            {677.9, 274.1, 191.8}},
    {Work::WavePadding,           {147.2, 100.8, 62.78},          {384.9, 294.4, 153}},
    {Work::SmallWaveElements,     {98.8, 68.64, 42.96},           {815.4, 472.2, 287.2}},
    {Work::GeluWidth,             {0.9456, 0.6555, 0.3861},       {0.09497, 0.07615, 0.04988}},
    {Work::GeluRowElements,       {918.4, 633.4, 407.6},          {2533, 2089, 1289}},
    {Work::WideGeluElements,      {4.234, 2.898, 1.756},          {1.333, 1.071, 0.6967}},
    {Work::NormElements,          {91.79, 63.14, 41.19},          {56.85, 45.42, 29.86}},
    {Work::AlignedMoves,          {2.235, 1.578, 1.073},          {0.8308, 0.6822, 0.4443}},
    {Work::UnalignedSlices,       {7.766, 5.637, 3.702},          {3.839, 3.071, 1.795}},
    {Work::UnalignedJoins,        {48.91, 36.4, 23.04},           {37.76, 28.91, 23.32}},
    {Work::ChannelMoves,          {177, 131.7, 86.39},            {119.4, 102, 66.68}},
    {Work::FlatMoves,             {55.19, 39.12, 23.95},          {25.62, 21.53, 11.88}},
    {Work::SteppedSlices,         {130.8, 75.12, 43.92},          {107.3, 71.38, 50.59}},
    {Work::SteppedElements,       {5147, 2985, 1753},             {1885, 1384, 943.4}},
    {Work::Reshapes,              {21.85, 14.05, 8.758},          {7.615, 6.364, 3.309}},
    {Work::UnsharedReshapes,      {52.94, 59.96, 31.87},          {55.33, 79.33, 42.86}},
    {Work::FlatTransposes,        {203.3, 141.4, 101.1},          {123.8, 95.62, 64}},
    {Work::FoldedTransposes,      {148.6, 117.5, 73.31},          {66.23, 53.83, 35.98}},
    {Work::FoldedTransposeOps,    {4.44, 2.808, 2.178},           {3.579, 2.675, 2.149}},
    {Work::TransposedPadding,     {7.315, 4.626, 3.197},          {4.48, 3.297, 2.408}},
    {Work::Edges,                 {6.612, 8.408, 5.817},          {3.909, 6.541, 5.405}},
    {Work::EdgeElements,          {390.8, 333.1, 235.2},          {285, 181.2, 141.3}},
    {Work::CrowdedBytes,          {10.71, 6.178, 4.622},          {8.202, 6.281, 4.18}},
    {Work::SpilledBytes,          {49.63, 31.06, 19.61},          {29.76, 22.45, 15.63}},
    {Work::SpilledConvInputs,     {14.34, 10.32, 6.171},          {12.83, 10.12, 6.738}},
    {Work::SpilledWholes,         {92.58, 62.38, 41.55},          {50.08, 40.01, 26.3}},
}};
// clang-format on

}  // namespace wavefold
