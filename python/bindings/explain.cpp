#include <nanobind/stl/array.h>

#include "bindings.h"
#include "explain/compare.h"
#include "explain/cuts.h"
#include "graph/validate.h"

namespace wavefold {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

std::optional<std::string> unit_of(const Pieces& pieces) {
  if (pieces.unit == Unit::None) return std::nullopt;
  if (pieces.unit == Unit::Dma) return "dma";
  return pieces.unit == Unit::Matrix ? "matrix" : "vector";
}

std::vector<std::string> split_axes(const Pieces& pieces) {
  constexpr std::array kAxes = {"batch", "height", "width", "channels"};
  std::vector<std::string> axes;
  for (std::size_t axis = 0; axis < kAxes.size(); ++axis) {
    if (pieces.split[axis]) axes.emplace_back(kAxes[axis]);
  }
  return axes;
}

std::optional<Shape> tile_of(const Pieces& pieces) {
  if (pieces.tile_width == 0) return std::nullopt;
  return Shape{kTileHeight, pieces.tile_width, kTileDepth};
}

std::string form_of(const LayerReport& layer) {
  constexpr std::array kForms = {"none", "other", "height_one", "strips", "folded", "rows"};
  return kForms.at(static_cast<std::size_t>(layer.form));
}

const Graph& checked(const Graph& graph) {
  validate_ids(graph);
  return graph;  // NOLINT(bugprone-return-const-ref-from-parameter): used within one call
}

template <typename T>
nb::class_<T> class_with_traffic(nb::module_& module, const char* name) {
  nb::class_<T> bound(module, name);
  bound.def_prop_ro("ops", [](const T& self) { return self.traffic.ops; })
      .def_prop_ro("dram_bytes", [](const T& self) { return self.traffic.dram_bytes; })
      .def_prop_ro("spill_bytes", [](const T& self) { return self.traffic.spill_bytes; });
  return bound;
}

void bind_layers(nb::module_& module) {
  nb::class_<Pieces>(module, "Pieces")
      .def_ro("kernel", &Pieces::kernel)
      .def_prop_ro("unit", &unit_of)
      .def_ro("count", &Pieces::count)
      .def_ro("shape", &Pieces::dims)
      .def_prop_ro("split_along", &split_axes)
      .def_prop_ro("tile", &tile_of);

  class_with_traffic<LayerReport>(module, "LayerReport")
      .def_ro("name", &LayerReport::name)
      .def_ro("op", &LayerReport::op)
      .def_ro("shape", &LayerReport::shape)
      .def_prop_ro("form", &form_of)
      .def_ro("layout", &LayerReport::layout)
      .def_ro("pieces", &LayerReport::pieces)
      .def_ro("tile_fill", &LayerReport::tile_fill)
      .def_ro("fused_into", &LayerReport::fused_into)
      .def_ro("macs", &LayerReport::macs)
      .def_ro("modelled_cost_share", &LayerReport::cost_share);

  class_with_traffic<StageReport>(module, "StageReport")
      .def_ro("channels", &StageReport::channels)
      .def_ro("length", &StageReport::length)
      .def_ro("modelled_cost_share", &StageReport::cost_share);
}

void bind_report(nb::module_& module) {
  nb::class_<Finding>(module, "Finding")
      .def_ro("kind", &Finding::kind)
      .def_ro("title", &Finding::title)
      .def_ro("layers", &Finding::layers)
      .def_ro("evidence", &Finding::evidence)
      .def_ro("cause", &Finding::cause)
      .def_ro("remedy", &Finding::remedy);

  nb::class_<CpuOp>(module, "CpuOp")
      .def(nb::init<std::string, std::string, std::string>(), "layer"_a, "op"_a, "reason"_a)
      .def_ro("layer", &CpuOp::layer)
      .def_ro("op", &CpuOp::op)
      .def_ro("reason", &CpuOp::reason);

  class_with_traffic<Report>(module, "Report")
      .def_ro("compiled", &Report::compiled)
      .def_ro("modelled_microseconds", &Report::modelled_microseconds)
      .def_ro("macs", &Report::macs)
      .def_ro("findings", &Report::findings)
      .def_ro("stages", &Report::stages)
      .def_ro("layers", &Report::layers)
      .def_ro("cpu_ops", &Report::cpu_ops);

  nb::class_<Difference>(module, "Difference")
      .def_ro("title", &Difference::title)
      .def_ro("layers", &Difference::layers)
      .def_ro("first", &Difference::first)
      .def_ro("second", &Difference::second)
      .def_ro("cause", &Difference::cause)
      .def_ro("modelled_gap_share", &Difference::gap_share);

  nb::class_<Cut>(module, "Cut")
      .def_ro("input", &Cut::input)
      .def_ro("shape", &Cut::shape)
      .def_ro("outputs", &Cut::outputs)
      .def_ro("first_layer", &Cut::first_layer)
      .def_ro("last_layer", &Cut::last_layer)
      .def_ro("convs", &Cut::convs)
      .def_ro("macs", &Cut::macs)
      .def_ro("is_side_branch", &Cut::is_side_branch);
}

}  // namespace

void bind_explain(nb::module_& module) {
  bind_layers(module);
  bind_report(module);
  nb::class_<Schematic>(module, "Schematic")
      .def_ro("ops", &Schematic::op_count)
      .def_ro("dram_bytes", &Schematic::dram_bytes);
  module.def(
      "read_schematic",
      [](const nb::bytes& text) { return read_schematic({text.c_str(), text.size()}); }, "text"_a);
  module.attr("PEAK_MACS_PER_MICROSECOND") = kPeakMacsPerMicrosecond;
  module.def("traceable_name", &traceable_name, "node"_a);
  module.def(
      "explain",
      [](const Graph& graph, const std::string& soc, const std::vector<Schematic>& schematics,
         std::vector<CpuOp> cpu_ops, const std::vector<std::string>& leave_alone) {
        return explain(graph, soc, schematics, std::move(cpu_ops), leave_alone);
      },
      "graph"_a, "soc"_a, "schematics"_a, "cpu_ops"_a, "leave_alone"_a);
  module.def("match_layers", &match_layers, "first"_a, "second"_a);
  module.def("differences", &differences, "first"_a, "second"_a, "first_microseconds"_a,
             "second_microseconds"_a);
  module.def(
      "convolution_cuts", [](const Graph& graph) { return convolution_cuts(checked(graph)); },
      "graph"_a);
  module.def(
      "known_macs", [](const Graph& graph) { return known_macs(checked(graph)); }, "graph"_a);
}

}  // namespace wavefold
