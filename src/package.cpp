// The passes of `package`.
#include "htp/chips.h"
#include "lengths/print.h"
#include "lengths/trials.h"
#include "package/roundings.h"
#include "package/steps.h"
#include "stream/fp16.h"
#include "stream/optimize_piece.h"

namespace wavefold {
namespace {

// Shares of a time limit. The rest is for the caller, who compiles the pieces and checks the whole
// package.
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
  for (const PackageStep& step : made.steps) {
    if (step.pieces.empty() || !step.pieces.back().longest || step.clock.name.empty()) continue;
    const auto is_clock = [&](TensorId id) {
      return model.graph.tensors[id].name == step.clock.name;
    };
    const std::string limit =
        std::ranges::any_of(model.graph.inputs, is_clock)
            ? "The NPU takes a length of up to " + std::to_string(*step.pieces.back().longest) +
                  " of '" + step.clock.name + "'"
            : "The NPU takes no longer signal than " + step.pieces.back().file + " does";
    const std::string line = limit + ". For a longer one, raise --max-length.";
    if (std::ranges::count(limits, line) == 0) limits.push_back(line);
  }
  const auto batch = std::ranges::find_if(lengths.symbols, [&](const Symbol& symbol) {
    return symbol.is_input && symbol.origin.second == 0 && symbol.bound && !symbol.bound->varies();
  });
  if (batch != lengths.symbols.end()) {
    limits.push_back("The package takes a batch of " + std::to_string(batch->bound->at(0)) +
                     (model.samples.empty() ? "." : ", like the sample."));
  }
  return limits;
}

std::vector<Chip> chips_of(const PackageOptions& how, const Options& options) {
  std::vector<Chip> chips{find_chip(options.soc)};
  for (const std::string& soc : how.other_socs) chips.push_back(find_chip(soc));
  return chips;
}

std::string why_exact_timing(const OpenGraph& model, const PackageOptions& how,
                             const Options& options) {
  const std::string leads = "it leads to a rounding, such as that of a duration, and ";
  if (how.exact_timing || !how.count_moved) return leads + "--exact-timing keeps that in float32";
  if (options.precision != Precision::Float16) return leads + "quantizing would move the result";
  return model.samples.empty() ? leads + "only --sample can show whether fp16 moves the result"
                               : "";
}

std::string why_no_padding(const OpenModel& model, const PackageOptions& how,
                           const Options& options) {
  const auto is_quantized = [&](const Node& node) {
    return is_quantize(node) && !model.is_steady(node);
  };
  if (!how.reread) return "the caller cannot read the model at a padded length";
  if (options.precision != Precision::Float16 ||
      std::ranges::any_of(model.graph.nodes, is_quantized))
    return "a quantized model has no scales for the masks of a padded part";
  for (const Chip& chip : chips_of(how, options)) {
    if (chip.lacks(kFp16) || chip.lacks(kFloatWhere))
      return chip.name + " cannot run the masks of a padded part";
  }
  return "";
}

Package laid_out(const OpenGraph& model, const OpenModel& open, const SplitOptions& rules,
                 const PackageOptions& how, const Options& options) {
  announce(options, "Finding what is worth running on the NPU");
  const Demand demand(open, model.samples, how.max_lengths);
  Split found = split(open, model.samples, demand, rules, options);
  for (NpuPart& part : found.npu_parts) {
    auto* network = std::get_if<Network>(&part);
    if (network == nullptr) continue;
    network->will_be_quantized = options.precision != Precision::Float16;
    if (network->will_be_quantized) continue;
    for (const Chip& chip : chips_of(how, options)) require_runnable_on(chip, *network);
  }
  Package made{
      .steps = steps_for(found, open, demand, how, with_share_of_time(options, kShareForChoosing)),
      .share_on_npu = found.share_on_npu,
      .refusals = found.refusals,
      .cpu_work = found.cpu_work};
  made.edges = edges_of(made, open);
  made.limits = limits_of(made, model, open.lengths);
  made.trials = trials_for(open.graph, open.lengths, longest_trial(made.steps, open.graph),
                           filling_trials(made.steps, open.graph));
  dump(options, "split", [&] { return text_of(made.steps); });
  if (how.laid_out) how.laid_out(made);
  return made;
}

}  // namespace

Package package(const OpenGraph& model, const PackageOptions& how, const Options& options) {
  const OpenModel open(model.graph, model.open_shapes);
  dump(options, "derive lengths", [&] { return to_string(open.graph, open.lengths); });
  SplitOptions rules{how.bounds, why_exact_timing(model, how, options),
                     why_no_padding(open, how, options)};
  Package made = laid_out(model, open, rules, how, options);

  const Options for_pieces = with_share_of_time(options, kShareForPieces);
  if (!std::ranges::all_of(made.steps, [](auto& step) { return step.rounded_after.empty(); })) {
    optimize_pieces(made.steps, true, how, for_pieces);
    const Movement movement = how.count_moved(made);
    if (!is_harmless(movement)) {
      rules.why_exact_timing = "it leads to a rounding, whose result fp16 would move too much";
      made = laid_out(model, open, rules, how, options);
    }
    made.movement = movement;
  }
  optimize_pieces(made.steps, false, how, for_pieces);
  return made;
}

}  // namespace wavefold
