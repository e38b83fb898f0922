#include "bindings.h"
#include "graph/validate.h"
#include "package/sizes.h"
#include "package/split.h"
#include "stream/state.h"

namespace wavefold {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

void bind_pieces(nb::module_& module) {
  module.attr("MASK_INPUT") = kMaskInput;
  nb::class_<Span>(module, "Span").def_ro("begin", &Span::begin).def_prop_ro("size", &Span::size);

  nb::class_<PieceSignal>(module, "PieceSignal")
      .def_ro("name", &PieceSignal::name)
      .def_ro("axis", &PieceSignal::axis)
      .def_ro("per_hop", &PieceSignal::per_hop)
      .def_ro("span", &PieceSignal::span)
      .def_prop_ro("length", [](const PieceSignal& signal) {
        std::vector<Shape> steps;
        steps.reserve(signal.length.size());
        for (const LawStep& step : signal.length)
          steps.push_back({step.add, step.divide, step.multiply});
        return steps;
      });

  nb::class_<Piece>(module, "Piece")
      .def_ro("graph", &Piece::graph)
      .def_ro("hops", &Piece::hops)
      .def_ro("inputs", &Piece::inputs)
      .def_ro("outputs", &Piece::outputs)
      .def_ro("mask", &Piece::mask)
      .def_ro("inside", &Piece::inside)
      .def_ro("longest", &Piece::longest)
      .def_ro("state", &Piece::state);

  nb::enum_<Favour>(module, "Favour")
      .value("latency", Favour::Latency)
      .value("throughput", Favour::Throughput);

  nb::class_<Network>(module, "Network")
      .def_prop_ro("clock",
                   [](const Network& network) {
                     return network.source->tensors[network.clock().tensor].name;
                   })
      .def_prop_ro("clock_axis", [](const Network& network) { return network.clock().time_axis; })
      .def_prop_ro("hop", [](const Network& network) { return network.timing.hop; })
      .def_prop_ro("remainder", [](const Network& network) { return network.timing.remainder; })
      .def_prop_ro("shortest", [](const Network& network) { return network.timing.shortest; })
      .def_prop_ro("has_norm_over_time", &Network::has_norm_over_time)
      .def_prop_ro("convs",
                   [](const Network& network) {
                     std::vector<std::string> layers;
                     for (const Step& step : network.region.steps) {
                       if (step.as<Convolve>() != nullptr) layers.push_back(step.layer);
                     }
                     return layers;
                   })
      .def_prop_ro("is_recurrent", &Network::is_recurrent)
      .def("delay_of", &delay_of, "stream"_a)
      .def("stream", &stream_piece, "step"_a)
      .def("window", &window_piece, "hops"_a, "has_mask"_a)
      .def("whole", &whole_piece, "longest"_a)
      .def("windows_for", &windows_for, "favour"_a)
      .def("stream_for", &stream_for, "favour"_a)
      .def("lengths_for", &lengths_for, "samples"_a);
  module.def("is_slow_to_compile", &is_slow_to_compile, "piece"_a);
  module.def("prefers_stream", &prefers_stream, "stream"_a, "windows"_a, "microseconds"_a,
             "favour"_a);
}

}  // namespace

void bind_stream(nb::module_& module) {
  bind_pieces(module);
  nb::class_<CpuPart>(module, "CpuPart")
      .def_ro("inputs", &CpuPart::inputs)
      .def_ro("outputs", &CpuPart::outputs);
  nb::class_<Split>(module, "Split")
      .def_ro("networks", &Split::networks)
      .def_ro("cpu_parts", &Split::cpu_parts)
      .def_ro("refusals", &Split::refusals)
      .def_ro("share_on_npu", &Split::share_on_npu);

  nb::class_<Pinned>(module, "Pinned")
      .def(nb::init<std::vector<Graph>>(), "forms"_a)
      .def("hop_to_probe", &Pinned::hop_to_probe)
      .def("to_stream", &network_to_stream, "precision"_a)
      .def(
          "split",
          [](const Pinned& model, std::vector<std::string> inputs, std::vector<std::string> outputs,
             const Options& options) {
            return split(model, {std::move(inputs), std::move(outputs)}, options);
          },
          "inputs"_a, "outputs"_a, "options"_a);
  module.def(
      "repacked_state",
      [](Graph graph) {
        prepare(graph);
        return repack_state(graph, find_state(graph));
      },
      "graph"_a, "The state of what `optimize` makes of the graph with `repack_state`.");
}

}  // namespace wavefold
