// Why a graph is slow: where its work goes, layer by layer, and the findings that matter most.
#pragma once

#include "explain/tiling.h"

namespace wavefold {

/// The matrix unit's published fp16 peak on Hexagon v75 (arXiv 2509.23324).
inline constexpr double kPeakMacsPerMicrosecond = 6e6;

struct LayerReport {
  std::string name;
  std::string op;  ///< Empty on the lines for the graph's edges and for what is unattributed.
  Shape shape;
  Form form = Form::None;
  std::string layout;  ///< In words: "8 rows of 25 with halos".
  std::vector<Pieces> pieces;
  std::optional<double> tile_fill;
  std::string fused_into;
  Index macs = 0;
  Traffic traffic;
  double cost_share = 0;  ///< By wavefold's cost model.
};

/// The layers that work at one length.
struct StageReport {
  Index channels = 0;
  Index length = 0;
  Traffic traffic;
  double cost_share = 0;
};

struct Finding {
  std::string kind;
  std::string title;
  std::vector<std::string> layers;  ///< Heaviest first.
  std::string evidence;
  std::string cause;
  std::string remedy;
  double weight = 0;  ///< Ranks the findings of one report.
};

/// A node that the runtime would leave to the CPU.
struct CpuOp {
  std::string layer;
  std::string op;
  std::string reason;
};

struct Report {
  bool compiled = false;
  double modelled_microseconds = 0;
  Index macs = 0;
  Traffic traffic;
  std::vector<Finding> findings;    ///< Heaviest first.
  std::vector<StageReport> stages;  ///< In the graph's order, as are the layers.
  std::vector<LayerReport> layers;
  std::vector<CpuOp> cpu_ops;
};

/// `schematics` and `cpu_ops` come from a compile with nodes named by `traceable_name`, so each
/// CpuOp::layer holds such a name. With no schematic, the report rests on shapes and the cost model
/// alone.
Report explain(const Graph& graph, const std::string& soc, std::span<const Schematic> schematics,
               std::vector<CpuOp> cpu_ops = {}, const std::vector<std::string>& leave_alone = {});

}  // namespace wavefold
