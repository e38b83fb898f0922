#include <algorithm>

#include "graph/validate.h"
#include "htp/cost_model.h"
#include "lower/channels_last.h"
#include "plan/describe.h"
#include "plan/verdict.h"
#include "timeline/find_regions.h"
#include "timeline/windows.h"

namespace wavefold {

Result optimize(Graph graph, const Options& options, Estimator* estimator) {
  const Chip& chip = find_chip(options.soc);
  Result result{.chip = target_of(chip), .estimator = estimator_for(chip)};
  prepare(graph);
  const bool is_quantized = std::ranges::any_of(graph.nodes, is_quantize);
  const Precision precision = is_quantized ? Precision::Float16 : options.precision;

  Timeline timeline = find_regions(graph, precision);
  if (options.channels_last) {
    result.moved_axes = move_channels_last(graph, timeline.regions);
    timeline = find_regions(graph, precision);
  }
  result.refusals = timeline.refusals;
  result.windows = find_windows(graph, timeline.regions);

  if (options.progress) options.progress("Planning");
  Problem problem(graph, timeline.regions, result.estimator, precision);
  const bool compiles = estimator != nullptr && options.effort != Effort::Fast;
  const Plan plan = compiles ? choose_by_compiler(problem, *estimator, chip, options, result)
                             : choose_by_cost_model(problem, options, result);

  result.graph = problem.build(plan);
  result.changed = std::ranges::any_of(plan, &RegionPlan::rewrite) || !result.moved_axes.empty();
  result.modelled_before = modelled_total(graph, result.estimator, precision);
  result.modelled_after = modelled_total(*result.graph, result.estimator, precision);
  for (const RegionPlan& region : plan) result.regions.push_back(report_of(graph, region));
  return result;
}

}  // namespace wavefold
