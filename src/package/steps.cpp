#include "package/steps.h"

#include <algorithm>

#include "package/sizes.h"
#include "stream/optimize_piece.h"

namespace wavefold {
namespace {

// There are several pieces, and the first plans bring most of the gain.
constexpr std::int32_t kPlansForAPiece = 16;

Index length_as_read(const Graph& graph, const Clock& clock) {
  return std::ranges::find(graph.tensors, clock.name, &Tensor::name)->shape->at(clock.axis);
}

Shape sample_lengths(const OpenGraph& model, const Clock& clock) {
  Shape lengths;
  for (const Observation& sample : model.samples) {
    const auto shape = sample.shapes.find(clock.name);
    if (shape != sample.shapes.end() && clock.axis < std::ssize(shape->second))
      lengths.push_back(shape->second[clock.axis]);
  }
  return lengths.empty() ? Shape{length_as_read(model.graph, clock)} : lengths;
}

/// Windows or a stream, by the time of one plan of each.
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

/// `pieces_left` counts those of this step and of every later one, which share the time.
void optimize_step(PackageStep& step, const PackageOptions& how, const Options& options,
                   double& pieces_left) {
  Options own = options;
  own.leave_alone.clear();
  if (own.effort == Effort::Normal && own.max_plans == 0) own.max_plans = kPlansForAPiece;
  for (Piece& piece : step.pieces) {
    const bool is_first = &piece == step.pieces.data();
    const bool is_long = is_slow_to_compile(piece);
    own.progress = [&](const std::string& text) { announce(options, piece.file + ", " + text); };
    // A plain piece is no baseline for anyone, so only the first, the shortest, is compiled as it
    // is.
    own.compiler_use = std::max(options.compiler_use, is_long    ? CompilerUse::Nothing
                                                      : is_first ? CompilerUse::Everything
                                                                 : CompilerUse::PlansOnly);
    piece.optimized =
        optimize_piece(how.optimize, piece, with_share_of_time(own, 1 / pieces_left--),
                       is_long && !is_first ? Scrutiny::Cpu : Scrutiny::Emulator);
    if (step.kind != StepKind::Lengths || !is_first) continue;
    for (const RegionReport& region : piece.optimized.regions)
      std::ranges::copy(region.stages, std::back_inserter(own.same_weights_as));
  }
}

}  // namespace

std::vector<PackageStep> steps_for(const Split& split, const OpenGraph& model,
                                   const PackageOptions& how, const Options& options) {
  Index files = 0;
  const auto file = [&](const std::string& about) {
    return std::to_string(files++) + "_" + about + ".onnx";
  };
  std::vector<std::string> known;
  known.reserve(model.graph.inputs.size());
  for (const TensorId id : model.graph.inputs) known.push_back(model.graph.tensors[id].name);
  std::vector<PackageStep> steps;
  for (std::size_t i = 0; i < split.cpu_parts.size(); ++i) {
    if (const CpuPart& part = split.cpu_parts[i]; !part.outputs.empty()) {
      steps.push_back({.original = {file("cpu"), part.inputs, part.outputs}});
      std::ranges::copy(part.outputs, std::back_inserter(known));
    }
    if (i == split.networks.size()) break;
    const Network& network = split.networks[i];
    PackageStep step{StepKind::Lengths, {.inputs = known}, network.described_clock()};
    if (network.has_norm_over_time()) {
      step.pieces = lengths_for(network, sample_lengths(model, step.clock));
    } else {
      choose_pieces(network, how, options, step);
    }
    for (Piece& piece : step.pieces) piece.file = file("npu_" + std::to_string(piece.hops));
    if (needs_fallback(network, step.kind)) step.original.file = file("cpu_any");
    for (const PieceSignal& output : step.pieces[0].outputs)
      known.push_back(step.original.outputs.emplace_back(output.name));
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

void optimize_pieces(std::vector<PackageStep>& steps, const PackageOptions& how,
                     const Options& options) {
  double pieces_left = 0;
  for (const PackageStep& step : steps) pieces_left += static_cast<double>(step.pieces.size());
  for (PackageStep& step : steps) optimize_step(step, how, options, pieces_left);
}

}  // namespace wavefold
