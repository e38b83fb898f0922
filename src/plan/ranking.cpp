#include "plan/ranking.h"

#include <algorithm>
#include <cmath>

#include "plan/describe.h"

namespace wavefold {
namespace {

// The cost model must promise this much before it alone may rewrite a region.
constexpr double kWorthRewriting = 0.7;
// The stand-in is the nearer guess at the chip, so the other estimator counts for less.
constexpr double kWeightOfSecond = 0.25;
// A finalist is at most this much slower than the best plan.
constexpr double kFinalistMargin = 1.3;
// A region is compiled alone, and its gain may shrink inside the model. It is kept only if it takes
// under the first share of its old time, and compiled again in place unless under the second.
constexpr double kLeastGainAlone = 0.97;
constexpr double kSureGainAlone = 0.7;

class Ranker {
 public:
  Ranker(Problem& problem, Compiles& compiles, std::optional<Target> second, const Options& options)
      : problem_(problem),
        compiles_(compiles),
        second_(std::move(second)),
        options_(options),
        budget_(budget_for(options)),
        in_place_(problem.is_one_region()),
        ranking_(rank_by_cost_model(problem)) {}

  Ranking run() && {
    compiles_.start(problem_.untouched(), problem_.estimator);
    const std::vector<double> shares = in_place_ ? std::vector{1.0} : shares_of_budget();
    for (std::size_t region = 0; region < shares.size(); ++region) {
      if (shares[region] > 0) {
        rank(region, shares[region]);
      } else {
        ranking_.regions[region] = {problem_.untouched()[region]};
      }
    }
    if (!in_place_) refine_together();
    return std::move(ranking_);
  }

 private:
  [[nodiscard]] Scope scope_of(std::size_t region) const {
    return in_place_ ? kWholeModel : Scope(region);
  }
  [[nodiscard]] Plan seed_of(std::size_t region) const {
    return problem_.only(region, problem_.proposals[region][0].plan);
  }

  /// By the time that each region still takes in its first plan. Regions of one structure get the
  /// same answers from the compiler, so they share one part.
  std::vector<double> shares_of_budget() {
    std::map<std::size_t, std::vector<std::size_t>> by_structure;
    for (std::size_t region = 0; region < problem_.proposals.size(); ++region)
      by_structure[fingerprint_of(*problem_.build(problem_.untouched(), region))].push_back(region);
    std::vector<std::vector<std::size_t>> kinds;
    kinds.reserve(by_structure.size());
    for (auto& [structure, regions] : by_structure) kinds.push_back(std::move(regions));
    std::ranges::sort(kinds, std::greater<>(), [&](const std::vector<std::size_t>& kind) {
      return std::pair(problem_.costs_left_alone[kind[0]] * static_cast<double>(kind.size()),
                       kind[0]);
    });
    kinds.resize(std::min(kinds.size(), budget_.regions));

    std::vector<Compiles::Pending> seeds;
    seeds.reserve(kinds.size());
    for (const auto& kind : kinds)
      seeds.push_back(compiles_.start(seed_of(kind[0]), problem_.estimator, kind[0]));
    std::vector<double> shares(problem_.proposals.size());
    double total = 0;
    for (std::size_t i = 0; i < kinds.size(); ++i) {
      const double time =
          seeds[i].get().microseconds.value_or(problem_.proposals[kinds[i][0]][0].cost);
      const double weight = (time + 1) * static_cast<double>(kinds[i].size());
      for (const std::size_t region : kinds[i]) shares[region] = weight;
      total += weight;
    }
    for (double& share : shares) share /= total;
    return shares;
  }

  std::vector<Trial> search_in(SearchTask task, const std::string& what) {
    if (options_.progress) {
      task.progress = [&, most = task.trials](std::size_t done, const Estimate& best) {
        options_.progress(describe_progress(what, done, most, best, problem_.estimator));
      };
    }
    std::vector<Trial> trials = search(problem_, compiles_, task);
    ranking_.plans_compiled += trials.size();
    return trials;
  }

  void rank(std::size_t region, double share) {
    const Plan untouched = problem_.untouched();
    const auto pending = compiles_.start(untouched, problem_.estimator, scope_of(region));
    const std::string what = in_place_ ? ""
                                       : "region " + std::to_string(region + 1) + " of " +
                                             std::to_string(untouched.size()) + ", ";
    const double trials_left = std::min(2 * share, 1.0) * static_cast<double>(budget_.trials);
    std::vector<Trial> trials =
        search_in({.seed = seed_of(region),
                   .scope = scope_of(region),
                   .original = pending,
                   .compile_seconds = share * budget_.compile_seconds,
                   .trials = static_cast<std::size_t>(std::ceil(trials_left))},
                  what);
    const Estimate& original = pending.get();
    if (!in_place_) {
      ranking_.time_in_regions = ranking_.time_in_regions.value_or(0) +
                                 original.microseconds.value_or(problem_.costs_left_alone[region]);
    }
    if (trials.empty() || !std::isfinite(score_of(trials[0].estimate))) {
      if (!std::isfinite(score_of(original))) return;  // The cost model's order stands.
      if (!trials.empty()) {
        const std::string& failure = trials[0].estimate.failure;
        ranking_.rejected.push_back(
            rejection_of(problem_.graph, trials[0].plan[region],
                         {"compiler", failure.empty() ? "no estimate came back" : failure}));
      }
    }
    std::erase_if(trials,
                  [](const Trial& trial) { return !std::isfinite(score_of(trial.estimate)); });
    const auto slower = std::ranges::stable_partition(trials, [&](const Trial& trial) {
      return beats(trial.estimate, original) &&
             (in_place_ || score_of(trial.estimate) < kLeastGainAlone * score_of(original));
    });
    const auto faster = static_cast<std::size_t>(slower.begin() - trials.begin());
    if (faster == 0 && !trials.empty() && hides_more_work(trials[0].estimate, original) &&
        score_of(trials[0].estimate) < score_of(original)) {
      ranking_.doubted[region] = rejection_of(
          problem_.graph, trials[0].plan[region],
          {"compiler", "it adds ops that the estimate leaves out, so its gain is in doubt"});
    }
    trials.insert(slower.begin(), {untouched, original});
    if (second_ && budget_.finalists > 0 && faster > 0)
      hear_second_estimator(region, trials, faster);
    if (trials[0].plan[region].rewrite &&
        score_of(trials[0].estimate) > kSureGainAlone * score_of(original))
      doubtful_.push_back(region);
    ranking_.regions[region].clear();
    for (Trial& trial : trials) ranking_.regions[region].push_back(std::move(trial.plan[region]));
  }

  /// Moves to the front the finalist that does best on both estimators. `trials[faster]` is the
  /// original, which is a finalist too.
  void hear_second_estimator(std::size_t region, std::vector<Trial>& trials, std::size_t faster) {
    if (options_.progress) options_.progress("Asking the second estimator");
    std::vector<std::size_t> finalists;
    for (std::size_t i = 0; i < faster && finalists.size() < budget_.finalists; ++i) {
      const auto is_alike = [&](std::size_t earlier) {
        return have_same_layouts(trials[earlier].plan[region], trials[i].plan[region]);
      };
      const bool is_close =
          score_of(trials[i].estimate) <= kFinalistMargin * score_of(trials[0].estimate);
      if (is_close && std::ranges::none_of(finalists, is_alike)) finalists.push_back(i);
    }
    if (compiled(trials[faster].estimate)) finalists.push_back(faster);
    const auto opinion = [&](std::size_t i) {
      return compiles_.start(trials[i].plan, *second_, scope_of(region));
    };
    std::ranges::for_each(finalists, opinion);
    const std::size_t best = std::ranges::min(finalists, {}, [&](std::size_t i) {
      return std::pow(score_of(trials[i].estimate), 1 - kWeightOfSecond) *
             std::pow(score_of(opinion(i).get()), kWeightOfSecond);
    });
    const auto winner = trials.begin() + static_cast<Index>(best);
    std::rotate(trials.begin(), winner, winner + 1);
  }

  /// Compiles the whole model, where a region with a small gain must show that it still has one.
  void refine_together() {
    const Plan seed = ranking_.best();
    if (doubtful_.empty() || !rewrites_anything(seed)) return;
    const std::vector<Trial> trials =
        search_in({.seed = seed,
                   .original = compiles_.start(problem_.untouched(), problem_.estimator),
                   .compile_seconds = budget_.compile_seconds,
                   .trials = 1 + (2 * doubtful_.size()),
                   .doubtful = doubtful_},
                  "the whole model, ");
    if (trials.empty()) return;
    for (std::size_t region = 0; region < seed.size(); ++region) {
      if (!trials[0].plan[region].rewrite) ranking_.leave_alone_first(region);
    }
  }

  Problem& problem_;
  Compiles& compiles_;
  std::optional<Target> second_;
  const Options& options_;
  Budget budget_;
  bool in_place_;
  Ranking ranking_;
  std::vector<std::size_t> doubtful_;
};

}  // namespace

bool have_same_layouts(const RegionPlan& a, const RegionPlan& b) {
  return a.rewrite == b.rewrite && a.staged == b.staged && a.layouts == b.layouts;
}

Plan Ranking::best() const {
  Plan plan;
  for (const Alternatives& alternatives : regions) plan.push_back(alternatives.front());
  return plan;
}

void Ranking::leave_alone_first(std::size_t region) {
  std::ranges::stable_partition(regions[region], std::logical_not<>(), &RegionPlan::rewrite);
}

Ranking rank_by_cost_model(const Problem& problem) {
  const Plan untouched = problem.untouched();
  Ranking ranking;
  for (std::size_t region = 0; region < untouched.size(); ++region) {
    Alternatives& alternatives = ranking.regions.emplace_back();
    Index faster = 0;
    for (const Proposal& proposal : problem.proposals[region]) {
      alternatives.push_back(proposal.plan);
      faster += proposal.cost < kWorthRewriting * problem.costs_left_alone[region] ? 1 : 0;
    }
    alternatives.insert(alternatives.begin() + faster, untouched[region]);
  }
  return ranking;
}

Ranking rank_by_compiler(Problem& problem, Compiles& compiles, const std::optional<Target>& second,
                         const Options& options) {
  return Ranker(problem, compiles, second, options).run();
}

}  // namespace wavefold
