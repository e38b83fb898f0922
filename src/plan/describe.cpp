#include "plan/describe.h"

#include <algorithm>
#include <cmath>

namespace wavefold {
namespace {

std::string counted(Index count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string describe(const RegionPlan& plan, Index index) {
  const Stage& stage = plan.staged->stages.all[index];
  const Layout& layout = plan.layouts[index];
  std::string text = counted(stage.channels, "channel") + " x " + counted(stage.length, "sample");
  if (stage.is_chunked) text += " in each of " + counted(plan.staged->chunks, "overlapping chunk");
  text += ": " + counted(layout.rows, layout.columns ? "column" : "row") + " of " +
          std::to_string(layout.width);
  if (layout.phases > 1) text += ", " + counted(layout.phases, "phase");
  Index gathered = 0;
  Index split = 0;
  Index resampling = 0;
  for (const Index number : stage.steps) {
    const Step& step = plan.staged->region.steps[number];
    const auto* conv = step.as<Convolve>();
    if (conv == nullptr || plan.staged->region.signals[step.output].copy_of >= 0) continue;
    gathered += plan.methods[number] == Method::Gathered && conv->taps.count > 1 ? 1 : 0;
    split += plan.methods[number] == Method::Split ? 1 : 0;
    resampling += conv->taps.stride * conv->taps.upsample > 1 ? 1 : 0;
  }
  if (resampling > 0) text += "; " + counted(resampling, "stride") + " as phases";
  if (gathered > 0) text += "; gathered taps in " + counted(gathered, "conv");
  if (split > 0) text += "; " + counted(split, "split kernel");
  return text;
}

}  // namespace

std::vector<std::string> describe(const RegionPlan& plan) {
  if (!plan.rewrite) return {"left alone: no plan was faster"};
  const auto computes = [&](Index number) {
    const Step& step = plan.staged->region.steps[number];
    return step.as<Retime>() == nullptr && step.as<JoinTime>() == nullptr;
  };
  std::vector<std::string> lines;
  for (Index stage = 0; stage < std::ssize(plan.layouts); ++stage) {
    if (std::ranges::any_of(plan.staged->stages.all[stage].steps, computes))
      lines.push_back(describe(plan, stage));
  }
  return lines;
}

std::vector<std::string> describe(const Plan& plan) {
  std::vector<std::string> lines;
  for (const RegionPlan& region : plan)
    std::ranges::copy(describe(region), std::back_inserter(lines));
  return lines;
}

RegionReport report_of(const Graph& graph, const RegionPlan& plan) {
  RegionReport report{.rewritten = plan.rewrite, .plan = describe(plan)};
  for (const std::int32_t index : plan.staged->region.nodes) {
    const Node& node = graph.nodes[index];
    if (!is_quantize(node) && !is_dequantize(node)) report.layers.push_back(node.layer);
    report.macs += macs(graph, node);
  }
  return report;
}

std::string describe_progress(std::size_t trials, const Estimate& best, const Target& estimator) {
  std::string text = "Compiled " + counted(static_cast<Index>(trials), "plan");
  if (!best.microseconds) return text;
  return text + "; the best is estimated at " + std::to_string(std::llround(*best.microseconds)) +
         " us on " + estimator.soc;
}

}  // namespace wavefold
