#include "search/report.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "htp/cost_model.h"
#include "htp/faults.h"
#include "search/blame.h"
#include "search/describe.h"
#include "search/off_chip.h"

namespace wavefold {
namespace {

std::string why_unconfirmed(const Comparison& ranking) {
  if (ranking.before.skipped) return "the original is no baseline, so it was not compiled";
  if (!compiled(ranking.before)) return "the original did not compile: " + ranking.before.failure;
  if (!ranking.before.microseconds) return "the installed compiler gives no estimates";
  return compiled(ranking.after) ? "" : "the result did not compile: " + ranking.after.failure;
}

/// The comparisons on other chips only inform, so they must not add minutes to the wait.
bool has_time_to_compare(const Problem& problem, const Options& options) {
  constexpr double kLongestCompileSeconds = 60;
  const Compiles& compiles = problem.compiles;
  return options.effort == Effort::Thorough ||
         (options.effort == Effort::Normal &&
          compiles.predicted_seconds(*compiles.given) < kLongestCompileSeconds);
}

std::string refused_layer_of(const Problem& problem, const Graph& graph, const Options& options) {
  const auto wide = std::ranges::find_if(
      graph.nodes, [&](const Node& node) { return uses_float64(graph, node); });
  if (wide != graph.nodes.end()) return wide->layer;
  if (options.progress) options.progress("Looking for the layer that the compiler refuses");
  return layer_at_fault(graph, [&](std::shared_ptr<const Graph> part) {
    const Estimate estimate = problem.compiles.start(std::move(part), problem.compiles.chip).get();
    return estimate.gave_up ? std::nullopt : std::optional(refused(estimate));
  });
}

/// The layers that stay on the CPU, or that the compiler refuses, come first among the refusals.
void report_off_chip(const Problem& problem, const Options& options, Result& result) {
  const Graph& graph = *result.graph;
  if (refused(result.compile_for_chip))
    result.refused_layer = refused_layer_of(problem, graph, options);
  const std::vector<std::string>& names = result.compile_for_chip.nodes_off_chip;
  const std::set<std::string> on_cpu(names.begin(), names.end());
  std::vector<Refusal> first;
  std::set<std::string> listed;
  for (const Node& node : graph.nodes) {
    const bool is_refused = node.layer == result.refused_layer && node.origin >= 0;
    if ((is_refused || on_cpu.contains(node.name)) && listed.insert(node.layer).second)
      first.push_back({node.layer, (is_refused ? "" : "it runs on the CPU, since ") +
                                       why_off_chip(graph, node)});
  }
  std::erase_if(result.refusals, [&](const Refusal& own) { return listed.contains(own.layer); });
  result.refusals.insert(result.refusals.begin(), first.begin(), first.end());
}

void report_estimates(const Problem& problem, const Options& options, Result& result) {
  Compiles& compiles = problem.compiles;
  const auto comparison_on = [&](const Target& target) {
    return Comparison{target, compiles.given_on(target), compiles.result_on(result.graph, target)};
  };
  result.ranking = comparison_on(compiles.ranks);
  const bool has_choice = !problem.proposals.empty() || !problem.sites.empty();
  result.unconfirmed_because = has_choice ? why_unconfirmed(*result.ranking) : "";
  if (options.progress) options.progress("Compiling for " + compiles.chip.soc);
  result.compile_for_chip = compiles.result_on(result.graph, compiles.chip);
  report_off_chip(problem, options, result);
  if (result.was_cut_short || !has_time_to_compare(problem, options)) return;
  result.on_chip = comparison_on(compiles.chip);
  if (compiles.second) result.second_opinion = comparison_on(*compiles.second);
}

/// Reports the share of the time that lies in regions and respelled ops. The share comes from the
/// compiler if each region was estimated by itself, and else from the cost model.
void report_reach(const Problem& problem, const Ranking& ranking, Result& result) {
  const Graph& graph = problem.graph;
  std::vector<double> costs = modelled_costs(graph, result.estimator, result.precision);
  const Plan base = ranking.best().only_sites();
  for (const RegionPlan& region : base.regions) {
    for (const std::int32_t node : region.staged->region.nodes) costs[node] = 0;
  }
  std::map<std::string, double> by_op{{"", 0}};
  for (std::size_t node = 0; node < costs.size(); ++node)
    by_op[graph.nodes[node].op] += costs[node];
  result.dearest_op_out_of_reach =
      std::ranges::max_element(by_op, {}, [](const auto& op) { return op.second; })->first;
  const double before = result.ranking ? result.ranking->before.microseconds.value_or(0) : 0;
  const auto respelled = before > 0 ? problem.estimate(base).microseconds : std::nullopt;
  if (!respelled) return;
  const double rest = ranking.time_in_regions ? *respelled - *ranking.time_in_regions
                                              : std::accumulate(costs.begin(), costs.end(), 0.0);
  result.share_in_reach = std::clamp(1 - (rest / before), 0.0, 1.0);
}

void report_changes(const Problem& problem, const Plan& plan, Result& result) {
  const Links links(*result.graph);
  std::set<std::string> changed;
  for (const Site& site : problem.sites) {
    const std::int32_t writer = links.producer[site.outputs[0]];
    const auto is_writer = [&](const Node& node) {
      return node.name == result.graph->nodes[writer].name &&
             node.op == result.graph->nodes[writer].op;
    };
    if (writer >= 0 && std::ranges::any_of(site.originals, is_writer)) continue;
    for (const Node& node : site.originals) {
      if (!is_dequantize(node) && changed.emplace(node.layer).second)
        result.respelled.push_back({node.layer, site.what});
    }
  }
  std::erase_if(result.refusals, [&](const Refusal& own) { return changed.contains(own.layer); });
  for (const StatePair& pair : result.state) {
    if (!pair.slots.empty()) result.respelled.push_back({pair.input, "holds the state"});
  }
  for (const RegionPlan& region : plan.regions)
    result.regions.push_back(report_of(problem.graph, region));
  result.changed =
      plan.rewrites_a_region() || !result.moved_axes.empty() || !result.respelled.empty();
}

}  // namespace

void start_comparisons(const Problem& problem, const Plan& plan, const Options& options) {
  Compiles& compiles = problem.compiles;
  if (!compiles.has_compiler() || !has_time_to_compare(problem, options)) return;
  std::vector<std::shared_ptr<const Graph>> graphs;
  if (plan != problem.untouched()) graphs.push_back(problem.build(plan));
  if (!compiles.start(compiles.given).get().gave_up) graphs.push_back(compiles.given);
  for (const auto& graph : graphs) {
    compiles.start(graph, compiles.chip);
    if (compiles.second) compiles.start(graph, *compiles.second);
  }
}

void report(const Problem& problem, const Ranking& ranking, const Plan& plan,
            const Options& options, Result& result) {
  const Compiles& compiles = problem.compiles;
  result.graph = problem.build(plan);
  result.chip = compiles.chip;
  result.estimator = compiles.ranks;
  result.precision = compiles.precision;
  result.plans_compiled = static_cast<std::int32_t>(ranking.plans_compiled);
  result.modelled_before = modelled_total(*compiles.given, result.estimator, result.precision);
  result.modelled_after = modelled_total(*result.graph, result.estimator, result.precision);
  report_changes(problem, plan, result);
  result.rejected = ranking.rejected;
  for (const auto& [region, rejection] : ranking.doubted) {
    if (!plan.regions[region].rewrite) result.rejected.push_back(rejection);
  }
  for (const auto& [fault, node] : find_miscomputed(*result.graph, result.precision)) {
    result.hazards.push_back(
        {result.graph->nodes[node].layer, std::string(fault->kind), std::string(fault->what)});
  }
  result.unconfirmed_because = "Qualcomm's compiler was not asked";
  if (compiles.has_compiler()) report_estimates(problem, options, result);
  report_reach(problem, ranking, result);
}

}  // namespace wavefold
