#include "wavefold/quantize.h"

#include <nanobind/ndarray.h>

#include "bindings.h"
#include "graph/builder.h"
#include "graph/validate.h"
#include "quantize/time_axes.h"
#include "stream/state.h"

namespace wavefold {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using Floats = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
using OpenSession =
    std::function<std::function<std::vector<Floats>(Index)>(std::shared_ptr<const Graph>)>;

SampleRunner runner_of(Index runs, OpenSession open, decltype(SampleRunner::snr_db) snr_db) {
  const auto in_bytes = [open = std::move(open)](std::shared_ptr<const Graph> graph) {
    return [session = open(std::move(graph))](Index run) {
      std::vector<Bytes> outputs;
      for (const Floats& array : session(run)) {
        outputs.push_back({.owner = std::make_shared<Floats>(array),
                           .view = std::as_bytes(std::span(array.data(), array.size()))});
      }
      return outputs;
    };
  };
  return {runs, in_bytes, std::move(snr_db)};
}

}  // namespace

void bind_quantize(nb::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<QuantizedLayer>(module, "QuantizedLayer")
      .def_ro("layer", &QuantizedLayer::layer)
      .def_ro("weight_bits", &QuantizedLayer::weight_bits)
      .def_ro("activation_bits", &QuantizedLayer::activation_bits)
      .def_ro("snr_db", &QuantizedLayer::snr_db)
      .def_ro("has_few_samples", &QuantizedLayer::has_few_samples);
  module.def("source_layer", &source_layer, nb::arg("name"));
  nb::class_<SnrGoal>(module, "SnrGoal").def_ro("floor_db", &SnrGoal::floor_db);
  module.def("snr_goal", &snr_goal, "floor_db"_a.none(), "precision"_a, "is_audio"_a);
  nb::class_<Quantizer>(module, "Quantizer")
      .def(
          "__init__",
          [](Quantizer* self, const Graph& graph, const Options& options, Index runs,
             OpenSession open, decltype(SampleRunner::snr_db) snr_db,
             const std::vector<std::string>& other_socs) {
            new (self) Quantizer(graph, options,
                                 runner_of(runs, std::move(open), std::move(snr_db)), other_socs);
          },
          "graph"_a, "options"_a, "calibrating_runs"_a, "open"_a, "snr_db"_a, "other_socs"_a,
          Unlocked())
      .def("aim_for", &Quantizer::aim_for, "goal"_a, Unlocked())
      .def("make_up", &Quantizer::make_up, "missing_db"_a, "attempt"_a, Unlocked())
      .def("graph", &Quantizer::graph)
      .def("layers", &Quantizer::layers)
      .def("refusals", &Quantizer::refusals);
  module.def(
      "time_axes",
      [](Graph graph) {
        prepare(graph);
        return time_axes(graph);
      },
      "graph"_a);
  module.def(
      "state_of",
      [](Graph graph) {
        prepare(graph);
        return find_state(graph);
      },
      "graph"_a);
}

}  // namespace wavefold
