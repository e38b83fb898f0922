#include <algorithm>
#include <set>

#include "graph/patterns.h"
#include "graph/tidy.h"
#include "graph/validate.h"
#include "htp/cost_model.h"
#include "htp/faults.h"
#include "lower/channels_last.h"
#include "lower/without_where.h"
#include "plan/describe.h"
#include "plan/precision.h"
#include "plan/verdict.h"
#include "stream/piece.h"
#include "stream/state.h"
#include "timeline/find_regions.h"
#include "timeline/project_vectors.h"
#include "timeline/windows.h"

namespace wavefold {
namespace {

std::vector<Hazard> hazards_in(const Graph& graph, Precision precision) {
  std::vector<Hazard> hazards;
  for (const auto& [fault, index] : find_miscomputed(graph, precision)) {
    hazards.push_back(
        {graph.nodes[index].layer, std::string(fault->kind), std::string(fault->what)});
  }
  return hazards;
}

Timeline timeline_for(const Graph& graph, const Options& options, Precision precision,
                      bool has_where) {
  std::vector<bool> left_alone = nodes_matching(graph, options.leave_alone);
  std::set<std::string> risky;
  const std::vector<bool> has_poles = has_where ? std::vector<bool>() : nodes_with_poles(graph);
  for (std::size_t node = 0; node < has_poles.size(); ++node) {
    if (has_poles[node] && !left_alone[node]) risky.insert(graph.nodes[node].layer);
    left_alone[node] = left_alone[node] || has_poles[node];
  }
  Timeline timeline = find_regions(graph, precision, left_alone);
  if (precision == Precision::Float16) project_vectors(timeline.regions, graph, left_alone);
  for (Refusal& refusal : timeline.refusals) {
    if (risky.contains(refusal.layer))
      refusal.reason = "it can make an infinity, and this chip has no Where to remove that with";
  }
  return timeline;
}

/// The result has no graph if `tidies` and that turns out to do harm.
Result optimize_prepared(const Graph& given, const Options& options, Estimator* estimator,
                         bool tidies) {
  const Chip chip = find_chip(options.soc);
  Result result{.chip = target_of(chip), .estimator = estimator_for(chip)};
  Graph graph = given;
  result.state = find_state(graph);
  if (options.repack_state) result.state = repack_state(graph, result.state);
  const auto is_packed = [](const StatePair& pair) { return !pair.slots.empty(); };
  if (tidies) result.respelled = tidy(graph, nodes_matching(graph, options.leave_alone));
  for (const StatePair& pair : result.state) {
    if (tidies && is_packed(pair)) result.respelled.push_back({pair.input, "holds the state"});
  }
  const Precision precision = result.precision = planned_precision(graph, options);
  const bool has_where = !chip.lacks(kFloatWhere) || precision != Precision::Float16;

  Timeline timeline = timeline_for(graph, options, precision, has_where);
  if (options.channels_last) {
    // A state must keep the same axes on its way in and out, and the runtime makes the mask.
    std::set<std::string> kept{std::string(kMaskInput)};
    for (const StatePair& pair : result.state) kept.insert({pair.input, pair.output});
    result.moved_axes = move_channels_last(graph, timeline.regions, kept);
    timeline = timeline_for(graph, options, precision, has_where);
  }
  result.refusals = timeline.refusals;
  std::erase_if(result.refusals,
                [](const Refusal& refusal) { return refusal.layer.starts_with(kPackedState); });
  // A stateful model runs step by step, and never in windows.
  if (result.state.empty()) result.windows = find_windows(graph, timeline.regions);
  result.short_inputs = inputs_within_context(graph, result.windows);

  if (options.progress) options.progress("Planning");
  Problem problem(graph, timeline.regions, result.estimator, precision, has_where,
                  options.same_weights_as);
  const auto plan = choose_plan(problem, given, estimator, chip, options, result);
  if (!plan) return result;

  result.graph = problem.build(*plan);
  result.changed = rewrites_anything(*plan) || !result.moved_axes.empty() ||
                   !result.respelled.empty() || std::ranges::any_of(result.state, is_packed);
  result.modelled_before = modelled_total(given, result.estimator, precision);
  result.modelled_after = modelled_total(*result.graph, result.estimator, precision);
  result.hazards = hazards_in(*result.graph, precision);
  for (const RegionPlan& region : *plan) result.regions.push_back(report_of(graph, region));
  return result;
}

}  // namespace

Result optimize(Graph graph, const Options& options, Estimator* estimator) {
  find_chip(options.soc);
  prepare(graph);
  Result tidied = optimize_prepared(graph, options, estimator, true);
  if (tidied.graph) return tidied;
  Result result = optimize_prepared(graph, options, estimator, false);
  result.rejected.insert(result.rejected.begin(), tidied.rejected.begin(), tidied.rejected.end());
  return result;
}

}  // namespace wavefold
