#include "plan/verdict.h"

#include <algorithm>
#include <cmath>

#include "plan/describe.h"

namespace wavefold {
namespace {

constexpr double kNearTie = 1.01;
constexpr std::size_t kMostTies = 3;
constexpr std::size_t kMostChipAttempts = 3;

bool compiled(const Estimate& estimate) { return estimate.failure.empty(); }

bool beats(const Estimate& plan, const Estimate& original) {
  if (!std::isfinite(score_of(plan))) return false;
  if (!std::isfinite(score_of(original))) return true;
  return *plan.microseconds < *original.microseconds &&
         plan.ops_without_cost <= original.ops_without_cost &&
         plan.ops_off_chip <= original.ops_off_chip;
}

class Judge {
 public:
  Judge(Problem& problem, Estimator& estimator, const Chip& chip, const Options& options)
      : problem_(problem),
        estimator_(estimator),
        options_(options),
        chip_(target_of(chip)),
        second_(second_estimator_for(chip)) {}

  Plan decide(Result& result) {
    const Plan untouched = problem_.untouched();
    auto baseline = start(untouched, problem_.estimator);
    std::vector<Trial> trials = search(problem_, estimator_, options_);
    result.plans_compiled = static_cast<std::int32_t>(trials.size());
    say("Compiling the original");
    const Estimate& before = baseline.get();
    const bool nothing_compiles =
        !compiled(before) && std::ranges::none_of(trials, compiled, &Trial::estimate);
    std::erase_if(trials, [&](const Trial& trial) { return !beats(trial.estimate, before); });
    if (nothing_compiles) {
      const Plan plan = problem_.modelled_best();
      result.ranking = {
          problem_.estimator, before, {.failure = "no plan compiled, so the cost model chose"}};
      return plan;
    }
    say("Compiling the result for " + chip_.soc);
    auto before_second = start_original(untouched, second_, before);
    auto before_on_chip = start_original(untouched, chip_, before);
    break_near_ties(trials);
    const Estimate& original_on_chip = before_on_chip.get();
    const Estimate on_chip = drop_until_one_compiles(trials, original_on_chip);
    const Trial winner = trials.empty() ? Trial{untouched, before} : trials[0];
    result.ranking = {problem_.estimator, before, winner.estimate};
    result.on_chip = {chip_, original_on_chip, on_chip};
    if (second_) {
      const Estimate& original = before_second.get();
      result.second_opinion = {*second_, original,
                               trials.empty() ? original : start(winner.plan, *second_).get()};
    }
    keep_candidates(std::move(trials), result);
    return winner.plan;
  }

 private:
  void say(const std::string& text) const {
    if (options_.progress) options_.progress(text);
  }

  std::shared_future<Estimate> start(const Plan& plan, const Target& target) {
    for (const auto& [started, where, estimate] : started_) {
      if (where == target && started == plan) return estimate;
    }
    const auto graph = problem_.to_estimate(problem_.build(plan));
    started_.emplace_back(
        plan, target, estimator_.estimate(graph, target, limits_for(options_.effort).seconds_each));
    return std::get<2>(started_.back());
  }

  /// An original that one estimator could not compile in time would only time out again.
  std::shared_future<Estimate> start_original(const Plan& untouched,
                                              const std::optional<Target>& target,
                                              const Estimate& before) {
    if (target && compiled(before)) return start(untouched, *target);
    std::promise<Estimate> skipped;
    skipped.set_value({.failure = before.failure});
    return skipped.get_future();
  }

  /// Moves the other estimator's favourite among the first `count` trials to position `place`.
  void promote_second_favourite(std::vector<Trial>& trials, std::size_t count, std::size_t place) {
    if (!second_ || count <= place + 1) return;
    for (std::size_t i = 0; i < count; ++i) start(trials[i].plan, *second_);
    const auto favourite = std::ranges::min_element(
        trials.begin(), trials.begin() + static_cast<Index>(count), {},
        [&](const Trial& trial) { return score_of(start(trial.plan, *second_).get()); });
    const auto front = trials.begin() + static_cast<Index>(place);
    if (favourite > front) std::rotate(front, favourite, favourite + 1);
  }

  void break_near_ties(std::vector<Trial>& trials) {
    std::size_t ties = 0;
    while (ties < std::min(trials.size(), kMostTies) &&
           score_of(trials[ties].estimate) <= kNearTie * score_of(trials[0].estimate) &&
           trials[ties].estimate.ops_without_cost <= trials[0].estimate.ops_without_cost) {
      ++ties;
    }
    promote_second_favourite(trials, ties, 0);
  }

  Estimate drop_until_one_compiles(std::vector<Trial>& trials, const Estimate& original) {
    for (std::size_t attempt = 0; attempt < kMostChipAttempts && !trials.empty(); ++attempt) {
      if (chip_ == problem_.estimator) return trials[0].estimate;
      const auto pending = start(trials[0].plan, chip_);
      if (second_) start(trials[0].plan, *second_);
      const Estimate& estimate = pending.get();
      if (!compiled(original) ||
          (compiled(estimate) && estimate.ops_off_chip <= original.ops_off_chip))
        return estimate;
      trials.erase(trials.begin());
    }
    trials.clear();
    return original;
  }

  /// Plans that differ in their layouts, and not only in a method or two.
  void keep_candidates(std::vector<Trial> trials, Result& result) {
    const auto wanted = static_cast<std::size_t>(std::max(options_.keep_candidates, 0));
    std::vector<Trial> distinct;
    for (Trial& trial : trials) {
      const auto is_alike = [&](const Trial& kept) {
        return std::ranges::equal(kept.plan, trial.plan,
                                  [](const RegionPlan& a, const RegionPlan& b) {
                                    return a.rewrite == b.rewrite && a.layouts == b.layouts;
                                  });
      };
      if (distinct.size() < 4 * wanted && std::ranges::none_of(distinct, is_alike))
        distinct.push_back(std::move(trial));
    }
    if (!second_) second_ = target_of(find_chip(chip_.soc == "SA8797" ? "SA8255" : "SA8797"));
    promote_second_favourite(distinct, distinct.size(), 1);
    distinct.resize(std::min(distinct.size(), wanted));
    for (const Trial& trial : distinct) {
      result.candidates.push_back(
          {.graph = problem_.build(trial.plan),
           .plan = describe(trial.plan),
           .microseconds = trial.estimate.microseconds,
           .second_opinion_microseconds = start(trial.plan, *second_).get().microseconds});
    }
  }

  Problem& problem_;
  Estimator& estimator_;
  const Options& options_;
  Target chip_;
  std::optional<Target> second_;
  std::vector<std::tuple<Plan, Target, std::shared_future<Estimate>>> started_;
};

}  // namespace

Plan choose_by_cost_model(const Problem& problem, const Options& options, Result& result) {
  Plan best = problem.modelled_best();
  Plan plan = best;
  for (Index rank = 0; rank < options.keep_candidates; ++rank) {
    bool is_new = false;
    for (std::size_t region = 0; region < plan.size(); ++region) {
      if (!plan[region].rewrite || rank >= std::ssize(problem.proposals[region])) continue;
      plan[region] = problem.proposals[region][rank].plan;
      is_new = true;
    }
    if (!is_new) break;
    result.candidates.push_back({.graph = problem.build(plan), .plan = describe(plan)});
  }
  return best;
}

Plan choose_by_compiler(Problem& problem, Estimator& estimator, const Chip& chip,
                        const Options& options, Result& result) {
  return Judge(problem, estimator, chip, options).decide(result);
}

}  // namespace wavefold
