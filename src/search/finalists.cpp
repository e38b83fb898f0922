#include "search/finalists.h"

#include <algorithm>

#include "htp/chips.h"
#include "search/describe.h"

namespace wavefold {
namespace {

constexpr Index kMostFinalists = 4;

/// The winner, then the winner with other layouts in its slowest region. A plan that is estimated
/// slower than the original is included only if a device will time it.
std::vector<Plan> rivals_of(const Problem& problem, const Ranking& ranking, const Plan& winner,
                            Checks& checks, Index wanted, bool takes_slower) {
  if (wanted <= 0 || !winner.rewrites_a_region()) return {};
  std::size_t region = 0;
  const auto cost = [&](std::size_t i) {
    return winner.regions[i].rewrite ? problem.costs_left_alone[i] : -1;
  };
  for (std::size_t i = 0; i < winner.regions.size(); ++i)
    region = cost(i) > cost(region) ? i : region;

  std::vector<RegionPlan> tried{winner.regions[region]};
  std::vector<Plan> plans{winner};
  for (const RegionPlan& other : ranking.regions[region]) {
    if (std::ssize(plans) == wanted || std::ssize(tried) == 2 * wanted) break;
    if (!other.rewrite && !takes_slower) break;
    const auto is_alike = [&](const RegionPlan& earlier) {
      return have_same_layouts(earlier, other);
    };
    if (!other.rewrite || std::ranges::any_of(tried, is_alike)) continue;
    Plan plan = winner.with(region, tried.emplace_back(other));
    if (!checks.objection_to(plan)) plans.push_back(std::move(plan));
  }
  return plans;
}

/// `plan` with each region's best rewrite, even where the estimate prefers the original region.
Plan all_rewritten(const Ranking& ranking, Plan plan) {
  for (std::size_t region = 0; region < plan.regions.size(); ++region) {
    const auto best = std::ranges::find_if(ranking.regions[region], &RegionPlan::rewrite);
    if (best != ranking.regions[region].end()) plan.regions[region] = *best;
  }
  return plan;
}

std::optional<double> compilers_time(Compiles& compiles, std::shared_ptr<const Graph> graph,
                                     const Target& target) {
  if (!compiles.has_compiler()) return std::nullopt;
  return compiles.start(std::move(graph), target).get().microseconds;
}

}  // namespace

Plan measured_best(const Problem& problem, const Ranking& ranking, const Plan& winner,
                   Checks& checks, const Options& options, Result& result) {
  Compiles& compiles = problem.compiles;
  Plan leader = winner.rewrites_a_region() ? winner : all_rewritten(ranking, winner);
  if (leader != winner && checks.objection_to(leader)) leader = winner;
  std::vector<Plan> plans = rivals_of(problem, ranking, leader, checks, kMostFinalists, true);
  if (winner.respells_a_site()) plans.insert(plans.begin(), winner.only_sites());
  plans.insert(plans.begin(), problem.untouched());
  std::vector<std::shared_ptr<const Graph>> graphs;
  graphs.reserve(plans.size() + 1);
  for (const Plan& plan : plans) graphs.push_back(problem.build(plan));
  // An option may have changed the inputs and outputs. The original is then timed, but cannot win.
  if (fingerprint_of(*graphs[0]) != fingerprint_of(*compiles.given))
    graphs.insert(graphs.begin(), compiles.given);
  const std::vector<Measurement> measured = options.measure(graphs, result.moved_axes);
  if (measured.size() != graphs.size())
    throw InputError("Options::measure must give one Measurement for each graph");

  const std::size_t first = graphs.size() - plans.size();
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < graphs.size(); ++i) {
    Finalist& finalist = result.finalists.emplace_back(
        Finalist{{}, compilers_time(compiles, graphs[i], compiles.ranks), measured[i]});
    if (i < first) continue;
    const Plan& plan = plans[i - first];
    if (i > 0) finalist.plan = describe(plan.regions);
    const bool is_faster = !best || measured[i].microseconds < measured[*best].microseconds;
    if (measured[i].failure.empty() && is_faster && !checks.objection_to(plan)) best = i;
  }
  if (!best) return winner;
  result.finalists[*best].is_chosen = true;
  return plans[*best - first];
}

std::vector<Candidate> candidates_for(const Problem& problem, const Ranking& ranking,
                                      const Plan& winner, Checks& checks, const Options& options) {
  Compiles& compiles = problem.compiles;
  const Target other = compiles.second.value_or(
      target_of(find_chip(compiles.ranks.soc == "SA8797" ? "SA8255" : "SA8797")));
  std::vector<Candidate> candidates;
  for (const Plan& plan : rivals_of(problem, ranking, winner, checks, options.keep_candidates,
                                    options.measure != nullptr)) {
    const auto graph = problem.build(plan);
    candidates.push_back(
        {graph, describe(plan.regions), compilers_time(compiles, graph, compiles.ranks),
         options.effort == Effort::Fast ? std::nullopt : compilers_time(compiles, graph, other),
         stages_of(plan.regions)});
  }
  return candidates;
}

}  // namespace wavefold
