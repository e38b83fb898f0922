// The passes of `package`.
#include "htp/chips.h"
#include "lengths/print.h"
#include "lengths/trials.h"
#include "package/steps.h"
#include "stream/fp16.h"
#include "stream/optimize_piece.h"

namespace wavefold {
namespace {

// Of a time limit. The rest is for the caller, who compiles the pieces and checks the whole.
constexpr double kShareForChoosing = 0.15;
constexpr double kShareForPieces = 0.7;

std::string text_of(const std::vector<PackageStep>& steps) {
  std::string text;
  for (const PackageStep& step : steps) {
    for (const Piece& piece : step.pieces) text += piece.file + " ";
    text += step.original.file + " writes";
    for (const std::string& output : step.original.outputs) text += " " + output;
    text += '\n';
  }
  return text;
}

Shapes edges_of(const Package& made, const OpenModel& model) {
  std::set<std::string> names;
  for (const TensorId id : model.graph.inputs) names.insert(model.graph.tensors[id].name);
  for (const PackageStep& step : made.steps)
    names.insert(step.original.outputs.begin(), step.original.outputs.end());
  Shapes edges;
  for (std::size_t id = 0; id < model.graph.tensors.size(); ++id) {
    const auto& sizes = model.lengths.facts[id].sizes;
    if (!sizes || !names.contains(model.graph.tensors[id].name)) continue;
    Shape& shape = edges[model.graph.tensors[id].name];
    for (const Length& size : *sizes) shape.push_back(size.constant().value_or(-1));
  }
  return edges;
}

std::vector<std::string> limits_of(const Package& made, const OpenGraph& model,
                                   const Lengths& lengths) {
  std::vector<std::string> limits;
  if (std::ranges::count(made.steps, StepKind::Lengths, &PackageStep::kind) > 0)
    limits.emplace_back("The model has norms over time, so a longer signal runs on the CPU.");
  const auto batch = std::ranges::find_if(lengths.symbols, [&](const Symbol& symbol) {
    return symbol.is_input && symbol.origin.second == 0 && symbol.bound && !symbol.bound->varies();
  });
  if (batch != lengths.symbols.end()) {
    limits.push_back("The package takes a batch of " + std::to_string(batch->bound->at(0)) +
                     (model.samples.empty() ? "." : ", like the sample."));
  }
  return limits;
}

}  // namespace

Package package(const OpenGraph& model, const PackageOptions& how, const Options& options) {
  const Chip chip = find_chip(options.soc);
  announce(options, "Finding what is worth running on the NPU");
  const OpenModel open(model.graph, model.open_shapes);
  dump(options, "derive lengths", [&] { return to_string(open.graph, open.lengths); });
  Split found = split(open, model.samples, how.bounds, options);
  for (Network& network : found.networks) {
    network.will_be_quantized = options.precision != Precision::Float16;
    if (!network.will_be_quantized) require_runnable_on(chip, network);
  }

  Package made{
      .steps = steps_for(found, model, how, with_share_of_time(options, kShareForChoosing)),
      .share_on_npu = found.share_on_npu,
      .refusals = found.refusals};
  made.edges = edges_of(made, open);
  made.limits = limits_of(made, model, open.lengths);
  made.trials = trials_for(open.graph, open.lengths, longest_trial(made.steps, open.graph));
  dump(options, "split", [&] { return text_of(made.steps); });
  if (how.laid_out) how.laid_out(made);

  optimize_pieces(made.steps, how, with_share_of_time(options, kShareForPieces));
  return made;
}

}  // namespace wavefold
