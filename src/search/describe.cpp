#include "search/describe.h"

#include <algorithm>

#include "lower/methods.h"

namespace wavefold {
namespace {

std::string counted(Index count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

/// The stage's convolutions, less their copies in later chunks.
std::vector<Index> convs_of(const RegionPlan& plan, Index stage) {
  const Region& region = plan.staged->region;
  std::vector<Index> steps = plan.staged->stages.all[stage].steps;
  std::erase_if(steps, [&](Index number) {
    const Step& step = region.steps[number];
    return step.as<Convolve>() == nullptr || region.signals[step.output].copy_of >= 0;
  });
  return steps;
}

StagePlan stage_of(const RegionPlan& plan, Index index) {
  const Region& region = plan.staged->region;
  const Stage& stage = plan.staged->stages.all[index];
  const Layout& layout = plan.layouts[index];
  StagePlan data{stage.channels, stage.length, stage.is_chunked ? plan.staged->chunks : 1,
                 layout.rows,    layout.width, layout.phases,
                 layout.columns};
  for (const Index number : convs_of(plan, index)) {
    data.convs.push_back({region.steps[number].layer,
                          usable_method(plan.methods[number], site_of(plan, number)).method});
  }
  return data;
}

std::string describe(const RegionPlan& plan, Index index) {
  const StagePlan stage = stage_of(plan, index);
  std::string text = counted(stage.channels, "channel") + " x " + counted(stage.length, "sample");
  if (stage.chunks > 1) text += " in each of " + counted(stage.chunks, "overlapping chunk");
  text += ": " + counted(stage.rows, stage.columns ? "column" : "row") + " of " +
          std::to_string(stage.width);
  if (stage.phases > 1) text += ", " + counted(stage.phases, "phase");
  std::map<Method, Index> counts;
  Index resampling = 0;
  auto conv = stage.convs.begin();
  for (const Index number : convs_of(plan, index)) {
    const Taps taps = taps_of(plan.staged->region.steps[number]);
    const Method method = (conv++)->method;
    counts[method] += method != Method::Gathered || taps.count > 1 ? 1 : 0;
    resampling += taps.stride * taps.upsample > 1 && keeps_stage_layout(method) ? 1 : 0;
  }
  if (resampling > 0) text += "; " + counted(resampling, "stride") + " as phases";
  if (counts[Method::Gathered] > 0)
    text += "; gathered taps in " + counted(counts[Method::Gathered], "conv");
  if (counts[Method::ByPhase] > 0)
    text += "; " + counted(counts[Method::ByPhase], "conv") + " by phase";
  if (counts[Method::Split] > 0) text += "; " + counted(counts[Method::Split], "split kernel");
  if (const Index folded = counts[Method::FoldedKernel] + counts[Method::WideFoldedKernel];
      folded > 0)
    text += "; " + counted(folded, "folded kernel");
  if (counts[Method::Vertical] > 0)
    text += "; " + counted(counts[Method::Vertical], "vertical conv");
  if (counts[Method::Blocks] > 0)
    text += "; " + counted(counts[Method::Blocks], "grouped conv") + " in blocks";
  if (counts[Method::AsItWas] > 0)
    text += "; " + counted(counts[Method::AsItWas], "conv") + " as given";
  return text;
}

/// The plan's stages, without those that only cut and join chunks.
std::vector<Index> computing_stages(const RegionPlan& plan) {
  const auto computes = [&](Index number) {
    const Step& step = plan.staged->region.steps[number];
    return step.as<Retime>() == nullptr && step.as<JoinTime>() == nullptr;
  };
  std::vector<Index> stages;
  for (Index stage = 0; plan.rewrite && stage < std::ssize(plan.layouts); ++stage) {
    if (std::ranges::any_of(plan.staged->stages.all[stage].steps, computes))
      stages.push_back(stage);
  }
  return stages;
}

}  // namespace

std::vector<StagePlan> stages_of(const RegionPlans& plan) {
  std::vector<StagePlan> stages;
  for (const RegionPlan& region : plan) {
    for (const Index stage : computing_stages(region)) stages.push_back(stage_of(region, stage));
  }
  return stages;
}

std::vector<std::string> describe(const RegionPlans& plan) {
  std::vector<std::string> lines;
  for (const RegionPlan& region : plan) {
    if (!region.rewrite) lines.emplace_back("left alone: no plan was faster");
    for (const Index stage : computing_stages(region)) lines.push_back(describe(region, stage));
    if (region.rewrite && region.staged->region.has_joined_gates)
      lines.back() += "; one Tanh for each gate";
  }
  return lines;
}

RegionReport report_of(const Graph& graph, const RegionPlan& plan) {
  RegionReport report{
      .rewritten = plan.rewrite, .plan = describe({plan}), .stages = stages_of({plan})};
  for (const std::int32_t index : plan.staged->region.nodes) {
    const Node& node = graph.nodes[index];
    if (!is_quantize(node) && !is_dequantize(node)) report.layers.push_back(node.layer);
    report.macs += macs(graph, node);
  }
  return report;
}

Rejection rejection_of(const Graph& graph, const RegionPlan& plan, const Objection& objection,
                       std::optional<Index> stage) {
  Rejection rejection{objection.check, objection.reason, report_of(graph, plan).layers.front(),
                      describe({plan})};
  if (stage && !plan.staged->stages.all[*stage].steps.empty()) {
    rejection.layer =
        plan.staged->region.steps[plan.staged->stages.all[*stage].steps.front()].layer;
    rejection.plan = {describe(plan, *stage)};
  }
  return rejection;
}

}  // namespace wavefold
