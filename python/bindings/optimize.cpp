#include "bindings.h"
#include "graph/validate.h"
#include "htp/chips.h"
#include "lower/methods.h"
#include "search/blame.h"
#include "search/precision.h"

namespace wavefold {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// Starts a compile and returns the function that waits for it.
using Submit =
    std::function<std::function<Estimate()>(std::shared_ptr<const Graph>, Target, double)>;

class PythonEstimator : public Estimator {
 public:
  explicit PythonEstimator(Submit submit) : submit_(std::move(submit)) {}

  std::future<Estimate> estimate(std::shared_ptr<const Graph> graph, const Target& target,
                                 double time_limit_seconds) override {
    return std::async(std::launch::deferred, submit_(std::move(graph), target, time_limit_seconds));
  }

 private:
  Submit submit_;
};

void bind_estimates(nb::module_& module) {
  nb::class_<Target>(module, "Target")
      .def_ro("soc", &Target::soc)
      .def_ro("soc_model", &Target::soc_model)
      .def_ro("vtcm_mb", &Target::vtcm_mb);

  nb::class_<Chip>(module, "Chip")
      .def_ro("name", &Chip::name)
      .def_ro("architecture", &Chip::architecture)
      .def_ro("product", &Chip::product)
      .def_ro("aliases", &Chip::aliases)
      .def_prop_ro("has_fp16", [](const Chip& chip) { return !chip.lacks(kFp16); })
      .def_prop_ro("target", &target_of)
      .def_prop_ro("estimator", &estimator_for)
      .def_prop_ro("second_estimator", &second_estimator_for);
  module.def("find_chip", &find_chip, "name"_a);
  module.def("all_chips", [] { return std::vector(all_chips().begin(), all_chips().end()); });

  nb::class_<Estimate>(module, "Estimate")
      .def(nb::init<>())
      .def_rw("failure", &Estimate::failure)
      .def_rw("microseconds", &Estimate::microseconds)
      .def_rw("ops_without_cost", &Estimate::ops_without_cost)
      .def_rw("ops_off_chip", &Estimate::ops_off_chip)
      .def_rw("nodes_off_chip", &Estimate::nodes_off_chip)
      .def_rw("dram_bytes", &Estimate::dram_bytes)
      .def_rw("compile_seconds", &Estimate::compile_seconds)
      .def_rw("gave_up", &Estimate::gave_up)
      .def_ro("skipped", &Estimate::skipped);
}

void bind_options(nb::module_& module) {
  nb::enum_<Effort>(module, "Effort")
      .value("fast", Effort::Fast)
      .value("normal", Effort::Normal)
      .value("thorough", Effort::Thorough);

  nb::enum_<CompilerUse>(module, "CompilerUse")
      .value("everything", CompilerUse::Everything)
      .value("plans_only", CompilerUse::PlansOnly)
      .value("nothing", CompilerUse::Nothing);

  nb::enum_<Precision>(module, "Precision")
      .value("fp16", Precision::Float16)
      .value("w8a16", Precision::W8A16)
      .value("w8a8", Precision::W8A8);

  module.def("precision_on", &precision_on, "chip"_a, "wanted"_a);

  nb::class_<MovedAxes>(module, "MovedAxes")
      .def_ro("tensor", &MovedAxes::tensor)
      .def_ro("permutation", &MovedAxes::permutation);

  nb::class_<Objection>(module, "Objection")
      .def(nb::init<std::string, std::string, bool>(), "check"_a, "reason"_a,
           "original_too"_a = false);

  nb::class_<Range>(module, "Range").def(nb::init<float, float>(), "least"_a, "peak"_a);

  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def_rw("soc", &Options::soc)
      .def_rw("effort", &Options::effort)
      .def_rw("precision", &Options::precision)
      .def_rw("channels_last", &Options::channels_last)
      .def_rw("keep_candidates", &Options::keep_candidates)
      .def_rw("max_plans", &Options::max_plans)
      .def_rw("progress", &Options::progress)
      .def_rw("leave_alone", &Options::leave_alone)
      .def_rw("repack_state", &Options::repack_state)
      .def_rw("jobs", &Options::jobs)
      .def_rw("seconds_left", &Options::seconds_left)
      .def_rw("wants_to_stop", &Options::wants_to_stop)
      .def_rw("dump", &Options::dump)
      .def_rw("same_weights_as", &Options::same_weights_as)
      .def_rw("compiler_use", &Options::compiler_use)
      .def("copy", [](const Options& options) { return options; });
}

void bind_result(nb::module_& module) {
  nb::class_<Refusal>(module, "Refusal")
      .def_ro("layer", &Refusal::layer)
      .def_ro("reason", &Refusal::reason);

  nb::class_<ConvPlan>(module, "ConvPlan")
      .def_ro("layer", &ConvPlan::layer)
      .def_prop_ro("method", [](const ConvPlan& conv) {
        return all_methods()[static_cast<std::size_t>(conv.method)].name;
      });

  nb::class_<StagePlan>(module, "StagePlan")
      .def_ro("channels", &StagePlan::channels)
      .def_ro("length", &StagePlan::length)
      .def_ro("chunks", &StagePlan::chunks)
      .def_ro("rows", &StagePlan::rows)
      .def_ro("width", &StagePlan::width)
      .def_ro("phases", &StagePlan::phases)
      .def_ro("columns", &StagePlan::columns)
      .def_ro("convs", &StagePlan::convs);

  nb::class_<RegionReport>(module, "RegionReport")
      .def_ro("layers", &RegionReport::layers)
      .def_ro("macs", &RegionReport::macs)
      .def_ro("rewritten", &RegionReport::rewritten)
      .def_ro("plan", &RegionReport::plan)
      .def_ro("stages", &RegionReport::stages);

  nb::class_<Window>(module, "Window")
      .def_ro("input", &Window::input)
      .def_ro("output", &Window::output)
      .def_ro("input_axis", &Window::input_axis)
      .def_ro("output_axis", &Window::output_axis)
      .def_ro("input_hop", &Window::input_hop)
      .def_ro("output_hop", &Window::output_hop)
      .def_ro("left_context", &Window::left_context)
      .def_ro("right_context", &Window::right_context)
      .def_ro("inexact_because", &Window::inexact_because);

  nb::class_<Comparison>(module, "Comparison")
      .def_ro("target", &Comparison::target)
      .def_ro("before", &Comparison::before)
      .def_ro("after", &Comparison::after);

  nb::class_<Rejection>(module, "Rejection")
      .def_ro("check", &Rejection::check)
      .def_ro("reason", &Rejection::reason)
      .def_ro("layer", &Rejection::layer)
      .def_ro("plan", &Rejection::plan);

  nb::class_<Respelling>(module, "Respelling")
      .def_ro("layer", &Respelling::layer)
      .def_ro("what", &Respelling::what);

  nb::class_<Hazard>(module, "Hazard")
      .def_ro("layer", &Hazard::layer)
      .def_ro("kind", &Hazard::kind)
      .def_ro("what", &Hazard::what);

  nb::class_<Candidate>(module, "Candidate")
      .def_ro("graph", &Candidate::graph)
      .def_ro("plan", &Candidate::plan)
      .def_ro("stages", &Candidate::stages)
      .def_ro("microseconds", &Candidate::microseconds)
      .def_ro("second_opinion_microseconds", &Candidate::second_opinion_microseconds);

  nb::class_<StateSlot>(module, "StateSlot")
      .def_ro("input", &StateSlot::input)
      .def_ro("output", &StateSlot::output)
      .def_ro("offset", &StateSlot::offset)
      .def_ro("permutation", &StateSlot::permutation);

  nb::class_<StatePair>(module, "StatePair")
      .def_ro("input", &StatePair::input)
      .def_ro("output", &StatePair::output)
      .def_ro("slots", &StatePair::slots);

  nb::class_<Measurement>(module, "Measurement")
      .def(nb::init<std::string, double>(), "failure"_a, "microseconds"_a)
      .def_ro("failure", &Measurement::failure)
      .def_ro("microseconds", &Measurement::microseconds);

  nb::class_<Finalist>(module, "Finalist")
      .def_ro("plan", &Finalist::plan)
      .def_ro("estimated_microseconds", &Finalist::estimated_microseconds)
      .def_ro("measured", &Finalist::measured)
      .def_ro("is_chosen", &Finalist::is_chosen);

  nb::class_<Result>(module, "Result")
      .def_ro("state", &Result::state)
      .def_ro("finalists", &Result::finalists)
      .def_ro("precision", &Result::precision)
      .def_ro("graph", &Result::graph)
      .def_ro("was_cut_short", &Result::was_cut_short)
      .def_ro("changed", &Result::changed)
      .def_ro("chip", &Result::chip)
      .def_ro("estimator", &Result::estimator)
      .def_ro("modelled_before", &Result::modelled_before)
      .def_ro("modelled_after", &Result::modelled_after)
      .def_ro("ranking", &Result::ranking)
      .def_ro("second_opinion", &Result::second_opinion)
      .def_ro("on_chip", &Result::on_chip)
      .def_ro("compile_for_chip", &Result::compile_for_chip)
      .def_ro("refused_layer", &Result::refused_layer)
      .def_ro("plans_compiled", &Result::plans_compiled)
      .def_ro("regions", &Result::regions)
      .def_ro("refusals", &Result::refusals)
      .def_ro("windows", &Result::windows)
      .def_ro("moved_axes", &Result::moved_axes)
      .def_ro("candidates", &Result::candidates)
      .def_ro("rejected", &Result::rejected)
      .def_ro("hazards", &Result::hazards)
      .def_ro("short_inputs", &Result::short_inputs)
      .def_ro("respelled", &Result::respelled)
      .def_ro("share_in_reach", &Result::share_in_reach)
      .def_ro("dearest_op_out_of_reach", &Result::dearest_op_out_of_reach)
      .def_ro("unconfirmed_because", &Result::unconfirmed_because);
}

}  // namespace

void bind_optimize(nb::module_& module) {
  bind_estimates(module);
  bind_options(module);
  bind_result(module);
  module.def(
      "planned_precision",
      [](Graph graph, const Options& options) {
        prepare(graph);
        return planned_precision(graph, options);
      },
      "graph"_a, "options"_a);
  module.def(
      "layer_at_fault",
      [](Graph graph, const Fails& fails) {
        prepare(graph);
        return layer_at_fault(graph, fails);
      },
      "graph"_a, "fails"_a);
  module.def(
      "optimize",
      [](const Graph& graph, Options options, std::optional<Submit> submit,
         const std::optional<Accept>& accept, const std::optional<Measure>& measure,
         const std::optional<decltype(Options::ranges)>& ranges) {
        options.ranges = ranges.value_or(nullptr);
        options.measure = measure.value_or(nullptr);
        options.accept = accept.value_or(nullptr);
        if (!submit) return optimize(graph, options);
        PythonEstimator estimator(std::move(*submit));
        return optimize(graph, options, &estimator);
      },
      "graph"_a, "options"_a, "submit"_a = nb::none(), "accept"_a = nb::none(),
      "measure"_a = nb::none(), "ranges"_a = nb::none(), nb::call_guard<nb::gil_scoped_release>(),
      "`submit(graph, target, time_limit)` starts a compile and returns a function that waits for "
      "its Estimate. `accept(graph, moved_axes)` returns an Objection, or None. `measure(graphs, "
      "moved_axes)` returns a Measurement for each. `ranges()` returns a Range for each tensor, by "
      "name.");
}

}  // namespace wavefold
