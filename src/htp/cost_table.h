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
    {Work::Ops,                   {0.5319, 0.4125, 0.2736},       {0.2997, 0.2881, 0.1892}},
    {Work::Strips,                {0.174, 0.1283, 0.08442},       {0.06705, 0.05817, 0.03419}},
    {Work::PointMacs,             {0.3144, 0.1613, 0.1496},       {0.06905, 0.04677, 0.03798}},
    {Work::ShortMacs,             {0.5618, 0.3121, 0.2563},       {0.155, 0.1729, 0.07435}},
    {Work::KernelMacs,            {0.4816, 0.287, 0.1849},        {0.1667, 0.1276, 0.06725}},
    {Work::SlowMacs,              {0.2996, 0.202, 0.1356},        {0.1023, 0.103, 0.04838}},
    {Work::SlowTapPositions,      {3384, 1944, 1296},             {908.1, 748.8, 415.4}},
    {Work::DilatedElements,       {234.6, 129.2, 88.45},          {30.83, 28.68, 15.33}},
    {Work::SlowColumnStrips,      {0.2742, 0.1692, 0.1098},       {0.1963, 0.1297, 0.07339}},
    {Work::ColumnMacs,            {0.08666, 0.09081, 0.04398},    {0.2754, 0.3589, 0.1032}},
    {Work::ResamplingMacs,        {0.7604, 0.549, 0.3085},        {0.1545, 0.1517, 0.09071}},
    {Work::DepthwiseMacs,         {17.35, 12.77, 7.713},          {5.909, 5.867, 3.324}},
    {Work::GroupedMacs,           {0.1, 0.07, 0.045},             {0.05, 0.035, 0.0225}},
    {Work::GroupOps,              {3, 2.1, 1.35},                 {2, 1.4, 0.9}},
    {Work::PlaneMacs,             {0.3, 0.21, 0.135},             {0.12, 0.084, 0.054}},
    {Work::LongRowMacs,           {1, 0.7, 0.45},                 {0.3, 0.21, 0.135}},
    {Work::LongDepthwiseElements, {1277, 954.6, 613.9},           {279.5, 266.1, 160}},
    {Work::ConvInputs,            {4.889, 3.686, 2.197},          {1.616, 1.454, 0.8643}},
    {Work::PaddedConvInputs,      {8.583, 6.06, 3.898},           {5.321, 5.176, 2.754}},
    {Work::UnsharedConvInputs,    {4.812, 3.832, 2.407},          {1.841, 1.801, 1.086}},
    {Work::ConvOutputs,           {9.917, 7.374, 4.288},          {4.213, 3.933, 2.164}},
    {Work::WeightBytes,           {15.57, 14.43, 7.313},          {9.905, 7.986, 5.878}},
    {Work::CheapElements,         {13.3, 10.91, 7.772},           {9.611, 10.82, 6.255}},
    {Work::UnsharedElements,      {7.695, 6.444, 4.279},          {3.41, 3.22, 2.228}},
    {Work::AddedElements,         {19.33, 14.54, 8.518},          {7.505, 7.026, 3.988}},
    {Work::BroadcastElements,     {43.65, 32.81, 19.3},           {18.16, 15.18, 9.195}},
    {Work::ConstantElements,      {84.1, 57.98, 36.79},           {57.06, 48.89, 27.62}},
    {Work::TableElements,         {179.4, 87.15, 37.2},           {56.27, 41.32, 16.29}},
    {Work::TablePositions,        {2.072e+04, 8124, 4568},        {2108, 1725, 801.2}},
    {Work::SlowTiles,             {45.1, 34.12, 15.56},           {23.47, 21.92, 10.29}},
    {Work::SlowElements,          {67.39, 42.1, 26.99},           {43.05, 36.16, 19.2}},
    {Work::WaveElements,          {609.1, 451.3, 242},            {466.9, 384.5, 259.1}},
    {Work::SmallWaveElements,     {164.8, 125.8, 75.39},          {2266, 1552, 948.9}},
    {Work::GeluWidth,             {0.9642, 0.7047, 0.4095},       {0.09369, 0.0858, 0.05351}},
    {Work::GeluRowElements,       {936.6, 702, 443.1},            {3687, 3126, 2135}},
    {Work::WideGeluElements,      {3.217, 2.423, 1.36},           {1.064, 0.9572, 0.5994}},
    {Work::NormElements,          {116.7, 87.38, 51.27},          {70.37, 53.07, 32.38}},
    {Work::AlignedMoves,          {2.225, 1.596, 1.045},          {0.9133, 0.8132, 0.4893}},
    {Work::UnalignedSlices,       {6.678, 5.135, 3.126},          {3.365, 2.891, 1.807}},
    {Work::UnalignedJoins,        {58.3, 54.23, 23.34},           {33.35, 24.28, 17.86}},
    {Work::ChannelMoves,          {252.8, 169.8, 110.1},          {101, 92.34, 54.68}},
    {Work::FlatMoves,             {69.65, 53.24, 51.82},          {67.85, 62.98, 41.23}},
    {Work::SteppedSlices,         {187.5, 129.9, 83.28},          {159.8, 181.9, 77.99}},
    {Work::SteppedElements,       {7400, 4815, 3081},             {2390, 2577, 1211}},
    {Work::Reshapes,              {22.75, 15.95, 8.856},          {15.14, 15.2, 7.426}},
    {Work::UnsharedReshapes,      {42.41, 37.52, 16.87},          {46.61, 49.83, 27.81}},
    {Work::FlatTransposes,        {141.5, 109.7, 72.83},          {78.11, 86.87, 62.68}},
    {Work::FoldedTransposes,      {145.3, 117.4, 64.14},          {73.08, 61.15, 32.16}},
    {Work::FoldedTransposeOps,    {3.623, 2.516, 1.475},          {3.645, 2.794, 1.669}},
    {Work::TransposedPadding,     {6.479, 4.82, 2.79},            {4.524, 4.109, 2.101}},
    {Work::Edges,                 {6.939, 6.248, 5.633},          {2.503, 4.264, 3.891}},
    {Work::EdgeElements,          {329.1, 336.3, 242.2},          {247.4, 214, 189.5}},
    {Work::CrowdedBytes,          {11.73, 7.914, 5.657},          {10.23, 9.807, 5.852}},
    {Work::SpilledBytes,          {43.2, 32.22, 20.77},           {40.7, 38.75, 23.29}},
    {Work::SpilledConvInputs,     {11.24, 9.054, 5.241},          {9.506, 8.137, 5.44}},
    {Work::SpilledWholes,         {82.55, 57.72, 39.69},          {49.74, 47.36, 28.46}},
}};
// clang-format on

}  // namespace wavefold
