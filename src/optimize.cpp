// The passes of `optimize`.
#include <algorithm>
#include <chrono>

#include "edges/edges.h"
#include "graph/passes.h"
#include "graph/print.h"
#include "graph/validate.h"
#include "respell/range.h"
#include "search/describe.h"
#include "search/finalists.h"
#include "search/regions.h"
#include "search/report.h"
#include "search/settle.h"
#include "search/sites.h"
#include "stream/state.h"
#include "timeline/windows.h"

namespace wavefold {
namespace {

void describe_model(const Graph& graph, const Timeline& timeline, Result& result) {
  result.refusals = timeline.refusals;
  // The ops that pack the state are not the user's layers, so their refusals are not reported.
  for (const StatePair& pair : result.state) {
    if (pair.slots.empty()) continue;
    std::erase_if(result.refusals, [&](const Refusal& own) { return own.layer == pair.input; });
  }
  // A stateful model runs step by step, and never in windows.
  if (result.state.empty()) result.windows = find_windows(graph, timeline.regions);
  result.short_inputs = inputs_within_context(graph, result.windows);
}

/// Under a time limit, a short search and its checks come first, so that there is a plan to fall
/// back on. The duration of these checks also shows how much time to reserve for the last check.
void secure_a_first_plan(Problem& problem, Checks& checks, Deadline& deadline,
                         const Options& options) {
  constexpr double kRoomForLastCheck = 1.3;
  const Budget quick = budget_for(Effort::Fast, 0);
  Ranking ranking = rank(problem, quick, deadline, options);
  const auto start = std::chrono::steady_clock::now();
  settle(problem, ranking, checks, quick);
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
  deadline.keep_back(kRoomForLastCheck * spent.count());
}

std::string text_of(const Problem& problem, const Plan& plan) {
  std::string text;
  for (std::size_t site = 0; site < plan.respelled.size(); ++site) {
    const Site& own = problem.sites[site];
    text += own.layer + ": " + (plan.respelled[site] ? own.what : "as given") + "\n";
  }
  for (const std::string& line : describe(plan.regions)) text += line + "\n";
  return text;
}

}  // namespace

Result optimize(Graph graph, const Options& options, Estimator* estimator) {
  Result result;
  prepare(graph);
  Compiles compiles(estimator, options, std::make_shared<const Graph>(graph));
  dump(options, "prepare", [&] { return to_string(graph); });

  graph = adapt_edges(std::move(graph), options, compiles.precision, result);
  dump(options, "adapt edges", [&] { return to_string(graph); });

  Deadline deadline(options);
  const bool runs_in_fp16 = compiles.precision == Precision::Float16;
  Ranges ranges = options.ranges && runs_in_fp16 ? options.ranges() : Ranges();
  const Choose by_rank = [&](const Graph& around, std::vector<Spellings>& places) {
    rank_spellings(around, places, compiles, deadline, options);
  };
  const Respelled respelled =
      respell(graph, options, compiles.precision, by_rank, std::move(ranges));
  dump(options, "respell", [&] { return to_string(respelled.graph); });

  const Timeline timeline = regions_for(respelled.graph, options, compiles.precision);
  describe_model(respelled.graph, timeline, result);
  dump(options, "find regions", [&] { return to_string(respelled.graph, timeline); });

  announce(options, "Planning");
  Problem problem(graph, respelled, timeline.regions, compiles, options);
  Checks checks(problem, result.moved_axes, deadline, options);
  if (std::isfinite(deadline.seconds_left()) && options.effort != Effort::Fast)
    secure_a_first_plan(problem, checks, deadline, options);

  const Budget budget = budget_for(options.effort, options.max_plans);
  Ranking ranking = rank(problem, budget, deadline, options);
  dump(options, "rank", [&] { return text_of(problem, ranking.best()); });

  if (!deadline.has_cut()) start_comparisons(problem, ranking.best(), options);
  Plan plan = settle(problem, ranking, checks, budget);
  if (options.measure) plan = measured_best(problem, ranking, plan, checks, options, result);
  result.candidates = candidates_for(problem, ranking, plan, checks, options);
  result.was_cut_short = deadline.has_cut();
  dump(options, "settle", [&] { return text_of(problem, plan); });

  report(problem, ranking, plan, options, result);
  std::ranges::move(range_hazards(*problem.build(plan.only_sites()), respelled.ranges),
                    std::back_inserter(result.hazards));
  dump(options, "lower", [&] { return to_string(*result.graph); });
  return result;
}

}  // namespace wavefold
