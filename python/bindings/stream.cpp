#include "bindings.h"
#include "graph/validate.h"
#include "htp/chips.h"
#include "lengths/trials.h"
#include "package/split.h"
#include "stream/piece.h"
#include "stream/state.h"

namespace wavefold {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

void bind_open_graph(nb::module_& module) {
  nb::class_<Observation>(module, "Observation")
      .def(nb::init<Shapes, decltype(Observation::peaks)>(), "shapes"_a, "peaks"_a);
  nb::class_<OpenGraph>(module, "OpenGraph")
      .def(nb::init<Graph, Shapes, std::vector<Observation>>(), "graph"_a, "open_shapes"_a,
           "samples"_a);
  nb::class_<Readings>(module, "Readings")
      .def_ro("of_sample", &Readings::of_sample)
      .def_ro("to_try", &Readings::to_try);
  module.def("readings_of", &readings_of, "graph"_a, "open_shapes"_a, "sample"_a);
  module.def("shows_its_axes", &shows_its_axes, "graph"_a);
  nb::class_<Trials>(module, "Trials")
      .def_ro("shapes", &Trials::shapes)
      .def_ro("has_open_length", &Trials::has_open_length)
      .def_ro("skipped", &Trials::skipped);
}

void bind_pieces(nb::module_& module) {
  module.attr("MASK_INPUT") = kMaskInput;
  nb::class_<Span>(module, "Span").def_ro("begin", &Span::begin).def_prop_ro("size", &Span::size);

  nb::class_<LawStep>(module, "LawStep")
      .def_ro("add", &LawStep::add)
      .def_ro("divide", &LawStep::divide)
      .def_ro("multiply", &LawStep::multiply);

  nb::class_<PieceSignal>(module, "PieceSignal")
      .def_ro("name", &PieceSignal::name)
      .def_ro("axis", &PieceSignal::axis)
      .def_ro("per_hop", &PieceSignal::per_hop)
      .def_ro("span", &PieceSignal::span)
      .def_ro("length", &PieceSignal::length);

  nb::class_<Piece>(module, "Piece")
      .def_ro("graph", &Piece::graph)
      .def_ro("hops", &Piece::hops)
      .def_ro("inputs", &Piece::inputs)
      .def_ro("outputs", &Piece::outputs)
      .def_ro("mask", &Piece::mask)
      .def_ro("inside", &Piece::inside)
      .def_ro("longest", &Piece::longest)
      .def_ro("state", &Piece::state)
      .def_ro("file", &Piece::file);

  nb::class_<Clock>(module, "Clock")
      .def_ro("name", &Clock::name)
      .def_ro("axis", &Clock::axis)
      .def_ro("hop", &Clock::hop)
      .def_ro("remainder", &Clock::remainder)
      .def_ro("shortest", &Clock::shortest)
      .def_ro("empty_below", &Clock::empty_below);

  nb::enum_<Scrutiny>(module, "Scrutiny")
      .value("none", Scrutiny::None)
      .value("cpu", Scrutiny::Cpu)
      .value("emulator", Scrutiny::Emulator);
}

void bind_package(nb::module_& module) {
  nb::enum_<Favour>(module, "Favour")
      .value("latency", Favour::Latency)
      .value("throughput", Favour::Throughput);
  nb::enum_<StepKind>(module, "StepKind")
      .value("call", StepKind::Call)
      .value("windows", StepKind::Windows)
      .value("lengths", StepKind::Lengths)
      .value("stream", StepKind::Stream)
      .value("padded", StepKind::Padded);
  nb::class_<CpuPart>(module, "CpuPart")
      .def_ro("file", &CpuPart::file)
      .def_ro("inputs", &CpuPart::inputs)
      .def_ro("outputs", &CpuPart::outputs)
      .def_ro("graph", &CpuPart::graph);
  nb::class_<PaddedEdge>(module, "PaddedEdge")
      .def_ro("name", &PaddedEdge::name)
      .def_prop_ro("type", [](const PaddedEdge& edge) { return static_cast<int>(edge.type); })
      .def_ro("shape", &PaddedEdge::shape);
  nb::class_<PaddedEdges>(module, "PaddedEdges")
      .def_ro("inputs", &PaddedEdges::inputs)
      .def_ro("masks", &PaddedEdges::masks)
      .def_ro("outputs", &PaddedEdges::outputs);
  nb::class_<CpuWork>(module, "CpuWork")
      .def_ro("reason", &CpuWork::reason)
      .def_ro("layer", &CpuWork::layer)
      .def_ro("layers", &CpuWork::layers)
      .def_ro("ops", &CpuWork::ops)
      .def_ro("share", &CpuWork::share);
  nb::class_<Movement>(module, "Movement")
      .def(nb::init<Index, Index, double, bool>(), "values"_a, "moved"_a, "farthest"_a,
           "on_emulator"_a)
      .def_ro("values", &Movement::values)
      .def_ro("moved", &Movement::moved)
      .def_ro("farthest", &Movement::farthest)
      .def_ro("on_emulator", &Movement::on_emulator);
  nb::class_<PackageStep>(module, "PackageStep")
      .def_ro("kind", &PackageStep::kind)
      .def_ro("original", &PackageStep::original)
      .def_ro("clock", &PackageStep::clock)
      .def_ro("pieces", &PackageStep::pieces)
      .def_ro("padded", &PackageStep::padded)
      .def_ro("rounded_after", &PackageStep::rounded_after);
  nb::class_<Package>(module, "Package")
      .def_ro("edges", &Package::edges)
      .def_ro("steps", &Package::steps)
      .def_ro("share_on_npu", &Package::share_on_npu)
      .def_ro("refusals", &Package::refusals)
      .def_ro("cpu_work", &Package::cpu_work)
      .def_ro("movement", &Package::movement)
      .def_ro("limits", &Package::limits)
      .def_ro("trials", &Package::trials);
  nb::class_<Bounds>(module, "Bounds")
      .def(nb::init<std::vector<std::string>, std::vector<std::string>>(), "inputs"_a, "outputs"_a);
  nb::class_<PackageOptions>(module, "PackageOptions")
      .def(nb::init<Favour, Bounds>(), "favour"_a, "bounds"_a)
      .def_rw("max_lengths", &PackageOptions::max_lengths)
      .def_rw("exact_timing", &PackageOptions::exact_timing)
      .def_rw("other_socs", &PackageOptions::other_socs);
  // The callbacks are arguments, not attributes of PackageOptions, since Python cannot collect a
  // reference cycle that passes through C++.
  module.def(
      "package",
      [](const OpenGraph& model, const Options& options, PackageOptions how, OptimizePiece optimize,
         std::function<void(const Package&)> laid_out, Reread reread,
         std::function<Movement(const Package&)> count_moved, std::optional<StepKind> kind) {
        how.optimize = std::move(optimize);
        how.laid_out = std::move(laid_out);
        how.reread = std::move(reread);
        how.count_moved = std::move(count_moved);
        how.kind = kind;
        return package(model, how, options);
      },
      "model"_a, "options"_a, "how"_a, "optimize"_a, "laid_out"_a, "reread"_a, "count_moved"_a,
      "kind"_a = nb::none());
  module.def(
      "strictest_chip",
      [](const std::vector<std::string>& socs) { return strictest_chip(socs).name; }, "socs"_a);
  module.def(
      "trials_of",
      [](const OpenGraph& model, double longest, const std::vector<double>& also) {
        const OpenModel open(model.graph, model.open_shapes);
        return trials_for(open.graph, open.lengths, longest, also);
      },
      "model"_a, "longest"_a, "also"_a,
      "`longest` and `also` are multiples of the input length at which the model was read.");
}

/// Of the networks that `package` would choose, returns the one with the most convolutions, as a
/// piece that takes a whole signal of `hops` hops.
std::pair<Piece, std::vector<std::string>> main_network(const OpenGraph& model,
                                                        const Options& options, Index hops) {
  const OpenModel open(model.graph, model.open_shapes);
  const SplitOptions convolutions_only{.why_exact_timing = "it leads to a rounding",
                                       .why_no_padding = "only those are cut out"};
  const Split found =
      split(open, model.samples, {open, model.samples, {}}, convolutions_only, options);
  const auto& network =
      std::get<Network>(*std::ranges::max_element(found.npu_parts, {}, [](const NpuPart& each) {
        return std::get<Network>(each).convs().size();
      }));
  const Timing& timing = network.timing;
  Piece piece = whole_piece(
      network, std::max((hops * timing.hop) + timing.remainder.value_or(0), timing.shortest + 1));
  std::ranges::stable_partition(piece.inputs, [&](const PieceSignal& input) {
    return input.name == network.described_clock().name;
  });
  return {std::move(piece), network.convs()};
}

}  // namespace

void bind_stream(nb::module_& module) {
  bind_open_graph(module);
  bind_pieces(module);
  bind_package(module);
  nb::class_<Stream>(module, "Stream")
      .def_ro("clock", &Stream::clock)
      .def_ro("piece", &Stream::piece)
      .def_ro("delay", &Stream::delay)
      .def_ro("window_microseconds", &Stream::window_microseconds)
      .def_ro("trials", &Stream::trials);
  module.def(
      "stream",
      [](const OpenGraph& model, const Options& options, Index step, OptimizePiece optimize,
         std::function<void(const Stream&)> laid_out) {
        return stream(model, {step, std::move(optimize), std::move(laid_out)}, options);
      },
      "model"_a, "options"_a, "step"_a, "optimize"_a, "laid_out"_a);
  module.def(
      "main_network", &main_network, "model"_a, "options"_a, "hops"_a,
      "Returns the piece, whose first input is its clock, and the names of its convolutions.");
  module.def(
      "repacked_state",
      [](Graph graph) {
        prepare(graph);
        return repack_state(graph, find_state(graph));
      },
      "graph"_a, "The state pairs that the graph has after `optimize` with `repack_state`.");
}

}  // namespace wavefold
