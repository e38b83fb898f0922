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
    {Work::Ops,                   {0.5362, 0.4065, 0.2742},       {0.2785, 0.2304, 0.1424}},
    {Work::Strips,                {0.2387, 0.1713, 0.1493},       {0.1056, 0.08081, 0.05357}},
    {Work::PointMacs,             {0.2992, 0.1465, 0.1132},       {0.05857, 0.05005, 0.03123}},
    {Work::ShortMacs,             {0.5257, 0.3226, 0.1835},       {0.1322, 0.1206, 0.05847}},
    {Work::KernelMacs,            {0.4421, 0.1734, 0.09145},      {0.1317, 0.08914, 0.04494}},
    {Work::SlowMacs,              {0.2843, 0.1338, 0.06951},      {0.06003, 0.05063, 0.03146}},
    {Work::SlowTapPositions,      {2500, 1056, 719.8},            {734.8, 522.6, 313}},
    {Work::DilatedElements,       {262.9, 143, 109.5},            {30.49, 25.64, 14.54}},
    {Work::SlowColumnStrips,      {0.4635, 0.3159, 0.1976},       {0.3554, 0.2821, 0.1686}},
    {Work::ColumnMacs,            {0.1618, 0.1092, 0.1038},       {0.2919, 0.2178, 0.1518}},
    {Work::ResamplingMacs,        {0.6821, 0.3298, 0.1813},       {0.1637, 0.1475, 0.06993}},
    {Work::DepthwiseMacs,         {19.35, 11.82, 8.112},          {8.725, 7.424, 4.495}},
    {Work::GroupedMacs,           {0.108, 0.06449, 0.03481},      {0.04495, 0.03917, 0.02492}},
    {Work::GroupOps,              {1.403, 0.9178, 0.5777},        {0.8379, 0.6996, 0.4156}},
    {Work::PlaneMacs,             {1.261, 0.8286, 0.5285},        {0.5068, 0.4195, 0.2492}},
    {Work::LongRowMacs,           {0.6445, 0.2798, 0.1145},       {0.1548, 0.1573, 0.1783}},
    {Work::LongDepthwiseElements, {787.9, 513.1, 320.7},          {143.7, 119.2, 70.97}},
    {Work::ConvInputs,            {5.954, 3.767, 2.343},          {1.615, 1.318, 0.7436}},
    {Work::PaddedConvInputs,      {10.13, 6.423, 4.077},          {5.048, 4.311, 2.371}},
    {Work::UnsharedConvInputs,    {4.738, 3.008, 1.91},           {1.975, 1.611, 0.9673}},
    {Work::ConvOutputs,           {12.12, 7.367, 4.515},          {4.182, 3.624, 2.078}},
    {Work::WeightBytes,           {21.18, 15.61, 12.59},          {8.411, 7.667, 4.851}},
    {Work::CheapElements,         {19.21, 11.88, 7.83},           {9.412, 8.224, 4.529}},
    {Work::UnsharedElements,      {8.092, 5.238, 3.551},          {3.974, 3.12, 1.987}},
    {Work::AddedElements,         {19.74, 12.47, 8.185},          {7.736, 6.293, 3.708}},
    {Work::BroadcastElements,     {51.24, 33.67, 21.48},          {22.29, 18.45, 10.96}},
    {Work::ConstantElements,      {115.1, 67.25, 37.93},          {39.88, 27.05, 14.64}},
    {Work::TableElements,         {96.56, 66.66, 41.96},          {52.1, 38.8, 24.97}},
    {Work::TablePositions,        {2.159e+04, 1.092e+04, 8447},   {2308, 1830, 1068}},
    {Work::SlowTiles,             {47.26, 30.91, 19.93},          {31.04, 25.5, 14.05}},
    {Work::SlowElements,          {91.27, 63.12, 43.96},          {70.02, 66.45, 45.83}},
    {Work::WaveElements,          {511.2, 333.3, 174.2},          {543.7, 223.3, 146.8}},
    {Work::SmallWaveElements,     {104.5, 71.73, 43.3},           {1128, 709.4, 645.2}},
    {Work::GeluWidth,             {0.9011, 0.5883, 0.3564},       {0.09005, 0.07461, 0.0442}},
    {Work::GeluRowElements,       {944.4, 620.2, 395.1},          {1864, 1543, 896.1}},
    {Work::WideGeluElements,      {2.36, 1.544, 0.9592},          {0.6422, 0.5313, 0.3151}},
    {Work::NormElements,          {129.5, 85.12, 54.29},          {84.7, 70.11, 41.65}},
    {Work::AlignedMoves,          {2.18, 1.457, 0.9442},          {0.8041, 0.653, 0.3826}},
    {Work::UnalignedSlices,       {7.086, 4.608, 3.014},          {3.273, 2.634, 1.455}},
    {Work::UnalignedJoins,        {72.25, 54.77, 34.24},          {61.03, 50.82, 32.87}},
    {Work::ChannelMoves,          {204.5, 122.3, 91.24},          {93.83, 75.77, 44.74}},
    {Work::FlatMoves,             {50.72, 40.28, 27.76},          {72.68, 86.41, 38.68}},
    {Work::SteppedSlices,         {160, 105.2, 67.07},            {169.8, 140.5, 83.48}},
    {Work::SteppedElements,       {5730, 3765, 2402},             {2675, 2214, 1315}},
    {Work::Reshapes,              {24.32, 12.8, 7.908},           {9.204, 7.795, 3.96}},
    {Work::UnsharedReshapes,      {64.92, 93.33, 30.08},          {63.31, 57.64, 29.6}},
    {Work::FlatTransposes,        {202.5, 121, 96.28},            {128.2, 97.42, 68.47}},
    {Work::FoldedTransposes,      {134.6, 93.92, 61.72},          {57.93, 45.68, 26.35}},
    {Work::FoldedTransposeOps,    {4.735, 2.917, 2.257},          {4.113, 2.719, 2.07}},
    {Work::TransposedPadding,     {7.073, 4.233, 3.223},          {3.787, 2.824, 1.89}},
    {Work::Edges,                 {7.146, 7.947, 3.91},           {4.044, 4.661, 2.698}},
    {Work::EdgeElements,          {367.4, 338.3, 176.7},          {312.5, 200.5, 122.9}},
    {Work::CrowdedBytes,          {16.18, 9.079, 6.504},          {9.194, 6.88, 4.403}},
    {Work::SpilledBytes,          {41.52, 22.57, 17.07},          {40.83, 30.26, 20.08}},
    {Work::SpilledConvInputs,     {9.196, 6.047, 3.814},          {11.3, 8.931, 5.558}},
    {Work::SpilledWholes,         {125.1, 79.9, 52.44},           {52.36, 43.34, 25.75}},
}};
// clang-format on

}  // namespace wavefold
