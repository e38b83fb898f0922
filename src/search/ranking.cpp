#include "search/ranking.h"

#include <algorithm>
#include <cmath>

#include "htp/cost_model.h"
#include "htp/faults.h"
#include "search/describe.h"

namespace wavefold {
namespace {

// With no compiler, a region is rewritten only if its modelled time falls below this share.
constexpr double kWorthRewriting = 0.7;
// The stand-in estimator is closer to the real chip, so the second estimator has less weight.
constexpr double kWeightOfSecond = 0.25;
// A finalist is at most this much slower than the best plan.
constexpr double kFinalistMargin = 1.3;
// To overturn this gain, the other estimator would have to call the plan 27 times slower.
constexpr double kSureGainOnBoth = 3;
// A region is compiled alone, and its gain may shrink inside the model. A plan must take under
// kLeastGainAlone of the old time. A plan that takes over kSureGainAlone of the old time is also
// compiled in the whole model.
constexpr double kLeastGainAlone = 0.97;
constexpr double kSureGainAlone = 0.7;
// A model that is slow to compile is slow to check too, so its search may have up to this many
// times the usual patience.
constexpr double kMostPatience = 3;

Ranking rank_by_cost_model(const Problem& problem) {
  const Plan untouched = problem.untouched();
  Ranking ranking;
  for (const Site& site : problem.sites) ranking.respelled.push_back(site.is_better);
  for (std::size_t region = 0; region < untouched.regions.size(); ++region) {
    Alternatives& alternatives = ranking.regions.emplace_back();
    double as_given = problem.costs_left_alone[region];
    // `costs_left_alone` assumes that all sites are respelled.
    if (std::ranges::count(ranking.respelled, false) > 0) {
      const auto alone = problem.build({ranking.respelled, untouched.regions}, region);
      as_given = std::min(
          as_given, modelled_total(*alone, problem.compiles.ranks, problem.compiles.precision));
    }
    Index faster = 0;
    for (const Proposal& proposal : problem.proposals[region]) {
      alternatives.push_back(proposal.plan);
      faster += proposal.cost < kWorthRewriting * as_given ? 1 : 0;
    }
    alternatives.insert(alternatives.begin() + faster, untouched.regions[region]);
  }
  return ranking;
}

class Ranker {
 public:
  Ranker(Problem& problem, const Budget& budget, Deadline& deadline, const Options& options)
      : problem_(problem),
        compiles_(problem.compiles),
        budget_(budget),
        deadline_(deadline),
        options_(options),
        in_place_(problem.is_one_region()),
        ranking_(rank_by_cost_model(problem)),
        base_(ranking_.best().only_sites()) {}

  Ranking run() && {
    std::ignore = problem_.start(base_);
    const std::vector<Kind> kinds = in_place_ ? std::vector<Kind>{{{0}, 1}} : kinds_of_region();
    std::vector<SearchTask> tasks;
    for (const Kind& kind : kinds) {
      // Regions of one structure share their estimates, so only the first of them needs compiles.
      for (const std::size_t region : kind.regions) tasks.push_back(task_for(region, kind.share));
    }
    std::vector<std::vector<Trial>> trials = search(problem_, tasks, deadline_, options_);
    std::size_t next = 0;
    for (const Kind& kind : kinds) {
      for (const std::size_t region : kind.regions) {
        rank(region, std::move(trials[next]), tasks[next].original);
        ++next;
      }
    }
    if (!in_place_) refine_together();
    return std::move(ranking_);
  }

 private:
  /// The regions of one structure, and their share of the budget.
  struct Kind {
    std::vector<std::size_t> regions;
    double share = 0;
  };

  [[nodiscard]] Scope scope_of(std::size_t region) const {
    return in_place_ ? kWholeModel : Scope(region);
  }
  [[nodiscard]] Plan seed_of(std::size_t region) const {
    return base_.with(region, problem_.proposals[region][0].plan);
  }

  /// Groups the regions by structure. Each group's share of the budget follows its first plan's
  /// time.
  std::vector<Kind> kinds_of_region() {
    std::map<std::size_t, std::size_t> by_structure;
    std::vector<Kind> kinds;
    for (std::size_t region = 0; region < problem_.proposals.size(); ++region) {
      const auto [known, is_new] =
          by_structure.try_emplace(fingerprint_of(*problem_.build(base_, region)), kinds.size());
      (is_new ? kinds.emplace_back() : kinds[known->second]).regions.push_back(region);
    }
    std::vector<Compiles::Pending> seeds;
    seeds.reserve(kinds.size());
    for (const Kind& kind : kinds)
      seeds.push_back(problem_.start(seed_of(kind.regions[0]), kind.regions[0]));
    double total = 0;
    for (std::size_t i = 0; i < kinds.size(); ++i) {
      const double modelled = problem_.proposals[kinds[i].regions[0]][0].cost;
      const double time = seeds[i].get().microseconds.value_or(modelled);
      total += kinds[i].share = (time + 1) * static_cast<double>(kinds[i].regions.size());
    }
    for (Kind& kind : kinds) kind.share /= total;
    return kinds;
  }

  [[nodiscard]] SearchTask task_for(std::size_t region, double share) const {
    const double trials = std::min(2 * share, 1.0) * static_cast<double>(budget_.trials);
    const Compiles::Pending original = problem_.start(base_, scope_of(region));
    return {.seed = seed_of(region),
            .scope = scope_of(region),
            .original = original,
            .compile_seconds = share * budget_.compile_seconds,
            .trials = static_cast<std::size_t>(std::ceil(trials)),
            .patience = std::clamp(compiles_.predicted_seconds(*compiles_.given), budget_.patience,
                                   kMostPatience * budget_.patience)};
  }

  void rank(std::size_t region, std::vector<Trial> trials, const Compiles::Pending& pending) {
    ranking_.plans_compiled += trials.size();
    const Estimate& original = pending.get();
    if (!in_place_) {
      ranking_.time_in_regions = ranking_.time_in_regions.value_or(0) +
                                 original.microseconds.value_or(problem_.costs_left_alone[region]);
    }
    const auto rejection = [&](const std::string& reason) {
      return rejection_of(problem_.graph, trials[0].plan.regions[region], {"compiler", reason});
    };
    if (trials.empty() || !has_time(trials[0].estimate)) {
      if (!has_time(original)) return;  // The cost model's order stands.
      const std::string failure = trials.empty() ? "" : trials[0].estimate.failure;
      if (!trials.empty())
        ranking_.rejected.push_back(rejection(failure.empty() ? "no estimate came back" : failure));
    }
    std::erase_if(trials, [](const Trial& trial) { return !has_time(trial.estimate); });
    const auto slower = std::ranges::stable_partition(trials, [&](const Trial& trial) {
      return beats(trial.estimate, original) &&
             (in_place_ || score_of(trial.estimate) < kLeastGainAlone * score_of(original));
    });
    const auto faster = static_cast<std::size_t>(slower.begin() - trials.begin());
    if (faster == 0 && !trials.empty() && hides_more_work(trials[0].estimate, original) &&
        score_of(trials[0].estimate) < score_of(original)) {
      ranking_.doubted[region] =
          rejection("it adds ops that the estimate leaves out, so its gain is in doubt");
    }
    trials.insert(slower.begin(), {base_, original});
    if (compiles_.second && budget_.finalists > 0 && faster > 0 && !deadline_.cuts_short())
      hear_second_estimator(region, trials, faster);
    if (trials[0].plan.regions[region].rewrite &&
        score_of(trials[0].estimate) > kSureGainAlone * score_of(original))
      doubtful_.push_back(region);
    ranking_.regions[region].clear();
    for (Trial& trial : trials)
      ranking_.regions[region].push_back(std::move(trial.plan.regions[region]));
  }

  /// Moves to the front the finalist that does best on both estimators. `trials[faster]` is the
  /// original, which is a finalist too unless it is far behind.
  void hear_second_estimator(std::size_t region, std::vector<Trial>& trials, std::size_t faster) {
    if (options_.progress) options_.progress("Estimating the best plans on a second chip");
    std::vector<std::size_t> finalists;
    for (std::size_t i = 0; i < faster && finalists.size() < budget_.finalists; ++i) {
      const auto is_alike = [&](std::size_t earlier) {
        return have_same_layouts(trials[earlier].plan.regions[region],
                                 trials[i].plan.regions[region]);
      };
      const bool is_close =
          score_of(trials[i].estimate) <= kFinalistMargin * score_of(trials[0].estimate);
      if (is_close && std::ranges::none_of(finalists, is_alike)) finalists.push_back(i);
    }
    if (compiled(trials[faster].estimate) &&
        score_of(trials[faster].estimate) < kSureGainOnBoth * score_of(trials[0].estimate)) {
      finalists.push_back(faster);
    }
    if (finalists.size() == 1) return;
    const auto start = [&](std::size_t i) {
      const Plan& plan = trials[i].plan;
      return compiles_.start(trials[i].is_from_one_chunk
                                 ? problem_.build_one_chunk(plan.regions[region])
                                 : problem_.build(plan, scope_of(region)),
                             *compiles_.second);
    };
    std::ranges::for_each(finalists, start);
    const std::size_t best = std::ranges::min(finalists, {}, [&](std::size_t i) {
      Estimate opinion = start(i).get();
      if (trials[i].is_from_one_chunk)
        opinion = problem_.repeated(opinion, trials[i].plan.regions[region]);
      return std::pow(score_of(trials[i].estimate), 1 - kWeightOfSecond) *
             std::pow(score_of(opinion), kWeightOfSecond);
    });
    const auto winner = trials.begin() + static_cast<Index>(best);
    std::rotate(trials.begin(), winner, winner + 1);
  }

  /// Compiles the whole model, to check that each region with a small gain still gains there.
  void refine_together() {
    const Plan seed = ranking_.best();
    if (doubtful_.empty() || !seed.rewrites_a_region()) return;
    const std::size_t most = 1 + (2 * doubtful_.size());
    const SearchTask task{.seed = seed,
                          .original = problem_.start(base_),
                          .compile_seconds = budget_.compile_seconds,
                          .trials = most,
                          .doubtful = doubtful_};
    const std::vector<Trial> trials = search(problem_, {task}, deadline_, options_).front();
    ranking_.plans_compiled += trials.size();
    for (std::size_t region = 0; !trials.empty() && region < seed.regions.size(); ++region) {
      if (!trials[0].plan.regions[region].rewrite) ranking_.leave_alone_first(region);
    }
  }

  Problem& problem_;
  Compiles& compiles_;
  const Budget& budget_;
  Deadline& deadline_;
  const Options& options_;
  bool in_place_;
  Ranking ranking_;
  Plan base_;  // With the sites as they were ranked.
  std::vector<std::size_t> doubtful_;
};

/// Drops the rewritten regions, or the respelled sites, if they lose in the whole model although
/// each gains by itself.
void drop_what_loses_together(const Problem& problem, Ranking& ranking) {
  const Plan best = ranking.best();
  Plan untouched = problem.untouched();
  for (std::size_t site = 0; site < problem.sites.size(); ++site)
    untouched.respelled[site] = problem.sites[site].merit == Merit::Needed;
  if (loses_to(problem, best, best.only_sites())) {
    for (std::size_t region = 0; region < ranking.regions.size(); ++region)
      ranking.leave_alone_first(region);
  }
  const auto faults_in = [&](const Plan& plan) {
    return find_miscomputed(*problem.build(plan), problem.compiles.precision).size();
  };
  if (loses_to(problem, best.only_sites(), untouched) &&
      faults_in(best.only_sites()) >= faults_in(untouched) &&
      !refused(problem.compiles.given_on(problem.compiles.chip))) {
    ranking.respelled = untouched.respelled;
  }
}

}  // namespace

Plan Ranking::best() const {
  Plan plan{.respelled = respelled};
  for (const Alternatives& alternatives : regions) plan.regions.push_back(alternatives.front());
  return plan;
}

void Ranking::leave_alone_first(std::size_t region) {
  std::ranges::stable_partition(regions[region], std::logical_not<>(), &RegionPlan::rewrite);
}

bool loses_to(const Problem& problem, const Plan& plan, const Plan& other) {
  if (!problem.compiles.has_compiler() || plan == other) return false;
  const Compiles::Pending pending = problem.start(plan);
  const Estimate rival = problem.estimate(other);
  if (!has_time(rival)) return false;
  const Estimate& own = pending.get();
  return compiled(own) && own.ops_off_chip >= rival.ops_off_chip && !beats(own, rival);
}

Ranking rank(Problem& problem, const Budget& budget, Deadline& deadline, const Options& options) {
  if (!problem.compiles.has_compiler()) return rank_by_cost_model(problem);
  Ranking ranking = Ranker(problem, budget, deadline, options).run();
  if (options.progress) options.progress("Compiling the whole model");
  drop_what_loses_together(problem, ranking);
  return ranking;
}

}  // namespace wavefold
