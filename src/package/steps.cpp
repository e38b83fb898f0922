#include "package/steps.h"

#include <algorithm>

#include "graph/tidy.h"
#include "package/shape_reads.h"
#include "package/sizes.h"
#include "stream/optimize_piece.h"

namespace wavefold {
namespace {

// There are several pieces, and the first plans bring most of the gain.
constexpr std::int32_t kPlansForAPiece = 16;

Index length_as_read(const Graph& graph, const Clock& clock) {
  return std::ranges::find(graph.tensors, clock.name, &Tensor::name)->shape->at(clock.axis);
}

/// Chooses between windows and a stream, by the estimated time of one plan for each piece.
void choose_pieces(const Network& network, const PackageOptions& how, const Options& options,
                   PackageStep& step) {
  const Piece stream = stream_for(network, how.favour);
  const std::vector<Piece> windows = windows_for(network, how.favour);
  Options quick = quick_options(options);
  quick.max_plans = 1;
  if (is_slow_to_compile(windows.back())) quick.compiler_use = CompilerUse::Nothing;
  std::size_t timed = 0;
  bool is_late = false;
  const auto time_of = [&](const Piece& piece) {
    announce(options, "Choosing between windows and a stream: " + std::to_string(++timed) + " of " +
                          std::to_string(windows.size() + 1));
    const Result result = optimize_piece(how.optimize, piece, quick, Scrutiny::None);
    if (result.ranking && result.ranking->after.microseconds)
      return *result.ranking->after.microseconds;
    is_late |= result.was_cut_short;
    return result.modelled_after;
  };
  const auto all_times = [&] {
    timed = 0;
    std::vector<double> times{time_of(stream)};
    std::ranges::transform(windows, std::back_inserter(times), time_of);
    return times;
  };
  std::vector<double> times = all_times();
  if (is_late) {  // A piece that was not planned in time would lose unfairly.
    quick.compiler_use = CompilerUse::Nothing;
    quick.seconds_left = nullptr;
    times = all_times();
  }
  const bool streams =
      how.kind ? how.kind == StepKind::Stream : prefers_stream(stream, windows, times, how.favour);
  step.kind = streams ? StepKind::Stream : StepKind::Windows;
  step.pieces = streams ? std::vector{stream} : windows;
}

/// Whether the original takes some input for which the pieces are not exact.
bool needs_fallback(const Network& network, StepKind kind) {
  return kind == StepKind::Lengths || network.timing.remainder || !network.inputs_follow_laws ||
         network.shortest_taken < network.timing.shortest;
}

/// `pieces_left` counts the pieces of this step and of every later step, which share the time
/// limit.
void optimize_step(PackageStep& step, const PackageOptions& how, const Options& options,
                   double& pieces_left) {
  Options own = options;
  own.leave_alone.clear();
  if (own.effort == Effort::Normal && own.max_plans == 0) own.max_plans = kPlansForAPiece;
  for (Piece& piece : step.pieces) {
    const bool is_first = &piece == step.pieces.data();
    const bool is_long = is_slow_to_compile(piece);
    own.progress = [&](const std::string& text) { announce(options, piece.file + ", " + text); };
    // An unoptimized piece is not a baseline that the user cares about, so only the first piece,
    // the shortest, is also compiled unoptimized.
    own.compiler_use = std::max(options.compiler_use, is_long    ? CompilerUse::Nothing
                                                      : is_first ? CompilerUse::Everything
                                                                 : CompilerUse::PlansOnly);
    piece.optimized =
        optimize_piece(how.optimize, piece, with_share_of_time(own, 1 / pieces_left--),
                       is_long && !is_first ? Scrutiny::Cpu : Scrutiny::Emulator);
    if (!piece.longest || !is_first) continue;
    for (const RegionReport& region : piece.optimized.regions)
      std::ranges::copy(region.stages, std::back_inserter(own.same_weights_as));
  }
}

std::vector<std::string> names_of(const Graph& graph, const std::vector<TensorId>& ids) {
  std::vector<std::string> names;
  names.reserve(ids.size());
  for (const TensorId id : ids) names.push_back(graph.tensors[id].name);
  return names;
}

CpuPart part_between(const Graph& whole, const std::vector<TensorId>& given,
                     const std::vector<TensorId>& outputs) {
  Graph graph = tidy_cut(whole, static_tensors(whole), given, outputs);
  return {.inputs = names_of(graph, graph.inputs),
          .outputs = names_of(graph, outputs),
          .graph = std::move(graph)};
}

PackageStep step_for(const OpenModel& model, const Network& network, const Demand& demand,
                     const PackageOptions& how, const Options& options) {
  PackageStep step{.kind = StepKind::Lengths, .clock = network.described_clock()};
  if (network.has_norm_over_time()) {
    step.pieces = lengths_for(model, network, demand, options);
  } else {
    choose_pieces(network, how, options, step);
  }
  return step;
}

PackageStep step_for(const OpenModel& model, const PaddedPart& part, const Demand& demand,
                     const PackageOptions& how, const Options& options) {
  announce(options, "Choosing the padded lengths");
  PackageStep step{.kind = StepKind::Padded,
                   .pieces = lengths_for(model, part, demand, how.reread, options)};
  step.padded = edges_of(model, part, step.pieces[0]);
  if (part.range.symbol() == kNoSymbol) return step;
  const auto [tensor, axis] = model.lengths.symbols[part.range.symbol()].origin;
  step.clock = {
      .name = model.graph.tensors[tensor].name, .axis = axis, .shortest = part.range.shortest()};
  return step;
}

}  // namespace

std::vector<PackageStep> steps_for(const Split& split, const OpenModel& model, const Demand& demand,
                                   const PackageOptions& how, const Options& options) {
  Index files = 0;
  const auto file = [&](const std::string& about) {
    return std::to_string(files++) + "_" + about + ".onnx";
  };
  const Graph for_cpu = with_shapes_from_inputs(model, split.measures_input);
  std::vector<TensorId> known = model.graph.inputs;
  std::vector<PackageStep> steps;
  for (std::size_t i = 0; i < split.cpu_parts.size(); ++i) {
    if (const CpuNodes& part = split.cpu_parts[i]; !part.outputs.empty()) {
      steps.push_back({.original = part_between(for_cpu, part.inputs, part.outputs)});
      steps.back().original.file = file("cpu");
      std::ranges::copy(part.outputs, std::back_inserter(known));
    }
    if (i == split.npu_parts.size()) break;
    const NpuPart& part = split.npu_parts[i];
    PackageStep step = std::visit(
        [&](const auto& own) { return step_for(model, own, demand, how, options); }, part);
    for (Piece& piece : step.pieces)
      piece.file = file(piece.hops > 0 ? "npu_" + std::to_string(piece.hops) : "npu");
    step.original = part_between(for_cpu, known, outputs_of(part));
    const auto* network = std::get_if<Network>(&part);
    if (network != nullptr ? needs_fallback(*network, step.kind) : !step.clock.name.empty())
      step.original.file = file("cpu_any");
    step.rounded_after = names_of(model.graph, split.rounded_after[i]);
    std::ranges::copy(outputs_of(part), std::back_inserter(known));
    steps.push_back(std::move(step));
  }
  return steps;
}

double longest_trial(const std::vector<PackageStep>& steps, const Graph& graph) {
  constexpr double kPiecesInTrial = 3.5;
  double factor = 2;
  for (const PackageStep& step : steps) {
    if (step.kind != StepKind::Windows && step.kind != StepKind::Stream) continue;
    const auto samples = static_cast<double>(step.pieces.back().hops * step.clock.hop);
    factor = std::max(
        factor, kPiecesInTrial * samples / static_cast<double>(length_as_read(graph, step.clock)));
  }
  return factor;
}

std::vector<double> filling_trials(const std::vector<PackageStep>& steps, const Graph& graph) {
  // Some padding is left, so that the checks see the masks at work. Also, a length that depends on
  // the data follows the inputs only roughly.
  constexpr double kNearlyFull = 0.85;
  std::vector<double> factors;
  for (const PackageStep& step : steps) {
    for (const Piece& piece : step.pieces) {
      if (!piece.longest || step.clock.name.empty()) continue;
      factors.push_back(kNearlyFull * static_cast<double>(*piece.longest) /
                        static_cast<double>(length_as_read(graph, step.clock)));
    }
  }
  return factors;
}

void optimize_pieces(std::vector<PackageStep>& steps, bool ahead_of_roundings,
                     const PackageOptions& how, const Options& options) {
  double pieces_left = 0;
  for (const PackageStep& step : steps) {
    if (ahead_of_roundings || step.rounded_after.empty())
      pieces_left += static_cast<double>(step.pieces.size());
  }
  for (PackageStep& step : steps) {
    if (step.rounded_after.empty() != ahead_of_roundings)
      optimize_step(step, how, options, pieces_left);
  }
}

}  // namespace wavefold
