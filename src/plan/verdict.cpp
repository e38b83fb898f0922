#include "plan/verdict.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "htp/cost_model.h"
#include "htp/faults.h"
#include "plan/blame.h"
#include "plan/describe.h"
#include "plan/settle.h"

namespace wavefold {
namespace {

class Judge {
 public:
  Judge(Problem& problem, const Graph& given, Estimator* estimator, const Chip& chip,
        const Options& options, Result& result)
      : problem_(problem),
        given_(std::make_shared<const Graph>(given)),
        is_tidied_(!result.respelled.empty()),
        is_altered_(fingerprint_of(problem.graph) != fingerprint_of(given)),
        options_(options),
        result_(result),
        untouched_(problem.untouched()),
        second_(options.effort == Effort::Fast ? std::nullopt : second_estimator_for(chip)) {
    if (estimator == nullptr || options.compiler_use == CompilerUse::Nothing) return;
    compiles_.emplace(problem, *estimator, budget_for(options).seconds_each);
    if (options.compiler_use == CompilerUse::PlansOnly) compiles_->skip(given);
  }

  std::optional<Plan> decide() {
    if (compiles_) compiles_->start(given_, problem_.estimator);
    Ranking ranking = compiles_ ? rank_by_compiler(problem_, *compiles_, second_, options_)
                                : rank_by_cost_model(problem_);
    leave_alone_unless_faster(ranking);
    const Checks checks{[&](const Plan& plan) { return objection_to(plan); },
                        [&](const Plan& plan) { return time_of(plan); },
                        budget_for(options_).checks};
    Plan plan = settle(problem_, ranking, checks);
    // Without the regions that were dropped, the rest may no longer gain anything.
    if (!original_fails_ && is_slower(plan)) plan = untouched_;
    std::ranges::move(ranking.rejected, std::back_inserter(result_.rejected));
    if (is_tidied_ && !tidying_pays(plan)) return std::nullopt;
    if (options_.measure) plan = measured_best(plan, ranking);
    if (is_tidied_ && device_prefers_given()) return std::nullopt;
    for (const auto& [region, rejection] : ranking.doubted) {
      if (!plan[region].rewrite) result_.rejected.push_back(rejection);
    }
    result_.plans_compiled = static_cast<std::int32_t>(ranking.plans_compiled);
    result_.unconfirmed_because = why_unconfirmed(plan);
    if (compiles_) report_estimates(plan);
    report_reach(ranking);
    for (const Plan& each : finalists(plan, ranking, options_.keep_candidates)) add_candidate(each);
    return plan;
  }

 private:
  void say(const std::string& text) const {
    if (options_.progress) options_.progress(text);
  }

  bool is_slower(const Plan& plan) {
    if (!compiles_ || !rewrites_anything(plan)) return false;
    const auto pending = compiles_->start(plan, problem_.estimator);
    const Estimate original = compiles_->of(untouched_);
    return std::isfinite(score_of(original)) && compiled(pending.get()) &&
           !beats(pending.get(), original);
  }

  Estimate before() { return compiles_->start(given_, problem_.estimator).get(); }
  [[nodiscard]] bool changes(const Plan& plan) const {
    return is_altered_ || rewrites_anything(plan);
  }

  bool tidying_pays(const Plan& plan) {
    if (const auto objection = rewrites_anything(plan) ? std::nullopt : objection_to(plan)) {
      result_.rejected.push_back(
          {objection->check, objection->reason, result_.respelled.front().layer, {}});
      return false;
    }
    if (original_fails_) return true;
    if (!compiles_) {
      const auto faults_in = [&](const Graph& graph) {
        return find_miscomputed(graph, problem_.precision).size();
      };
      return time_of(plan) <= modelled_total(*given_, problem_.estimator, problem_.precision) ||
             faults_in(problem_.graph) < faults_in(*given_);
    }
    const Estimate given = before();
    const Estimate tidied = compiles_->of(plan);
    // An estimate leaves out the ops that run on the CPU, so it cannot speak for keeping them
    // there. Nor can it for a graph that the chip refuses.
    return !std::isfinite(score_of(given)) || !compiled(tidied) ||
           tidied.ops_off_chip < given.ops_off_chip || beats(tidied, given) ||
           refused(original_on(result_.chip));
  }

  /// Regions that each gain by themselves may still lose together.
  void leave_alone_unless_faster(Ranking& ranking) {
    if (compiles_) {
      say("Compiling the whole model");
      start_comparisons(ranking.best());
    }
    if (!is_slower(ranking.best())) return;
    for (std::size_t region = 0; region < ranking.regions.size(); ++region)
      ranking.leave_alone_first(region);
  }

  /// Keeps the compiler busy with what the verdict and the report will need.
  void start_comparisons(const Plan& plan) {
    compiles_->start(plan, problem_.estimator);
    if (!changes(plan)) return;
    compiles_->start(plan, result_.chip);
    if (second_) compiles_->start(plan, *second_);
  }

  double time_of(const Plan& plan) {
    if (compiles_ && std::isfinite(score_of(compiles_->of(untouched_))))
      return score_of(compiles_->of(plan));
    return modelled_total(*problem_.build(plan), problem_.estimator, problem_.precision);
  }

  /// An original that one estimator could not compile in time would only time out again.
  Estimate original_on(const Target& target) {
    const Estimate ranked = before();
    if (ranked.gave_up) return {.failure = ranked.failure, .gave_up = true};
    return compiles_->start(given_, target).get();
  }

  Estimate result_on(const Plan& plan, const Target& target) {
    return changes(plan) ? compiles_->start(plan, target).get() : original_on(target);
  }

  std::optional<Objection> compiler_objection(const Plan& plan, const Target& target,
                                              const std::string& check) {
    const Estimate estimate = result_on(plan, target);
    if (estimate.skipped || (compiled(estimate) && estimate.ops_off_chip == 0)) return std::nullopt;
    const Estimate original = original_on(target);
    if (estimate.gave_up && !compiled(original)) return std::nullopt;
    if (!compiled(estimate)) {
      return Objection{check, "on " + target.soc + ", " + estimate.failure, refused(original)};
    }
    if (!compiled(original) || estimate.ops_off_chip <= original.ops_off_chip) return std::nullopt;
    return Objection{check, "on " + target.soc + ", it leaves more ops to the CPU"};
  }

  std::optional<Objection> objection_to(const Plan& plan) {
    if (plan.empty() && !is_tidied_) return std::nullopt;
    const auto graph = problem_.build(plan);
    if (problem_.would_miscompute(*graph))
      return Objection{"compiler", "it has a pattern that the compiler is known to miscompute"};
    std::optional<Objection> objection;
    if (compiles_ && changes(plan)) {
      compiles_->start(plan, result_.chip);
      objection = compiler_objection(plan, problem_.estimator, "compiler");
    }
    if (compiles_ && !objection) objection = compiler_objection(plan, result_.chip, "chip");
    if (!objection && options_.accept) objection = options_.accept(graph, result_.moved_axes);
    original_fails_ |= objection && objection->original_too;
    return objection;
  }

  std::string why_unconfirmed(const Plan& plan) {
    if (!compiles_) return "Qualcomm's compiler was not asked";
    if (plan.empty() && !is_tidied_) return "";
    const Estimate original = before();
    const Estimate after = compiles_->of(plan);
    if (original.skipped) return "the original is no baseline, so it was not compiled";
    if (!compiled(original)) return "the original did not compile: " + original.failure;
    if (!original.microseconds) return "the installed compiler gives no estimates";
    return compiled(after) ? "" : "the result did not compile: " + after.failure;
  }

  std::string refused_layer_of(const Plan& plan) {
    say("Looking for the layer that the compiler refuses");
    return layer_at_fault(*problem_.build(plan), [&](std::shared_ptr<const Graph> part) {
      const Estimate estimate = compiles_->start(std::move(part), result_.chip).get();
      return estimate.gave_up ? std::nullopt : std::optional(refused(estimate));
    });
  }

  void report_estimates(const Plan& plan) {
    const auto comparison_on = [&](const Target& target) {
      return Comparison{target, original_on(target), result_on(plan, target)};
    };
    result_.ranking = {problem_.estimator, before(), compiles_->of(plan)};
    say("Compiling for " + result_.chip.soc);
    result_.compile_for_chip = result_on(plan, result_.chip);
    if (refused(result_.compile_for_chip)) result_.refused_layer = refused_layer_of(plan);
    if (options_.effort == Effort::Fast) return;
    if (second_ && !result_.ranking->before.gave_up) compiles_->start(given_, *second_);
    result_.on_chip = comparison_on(result_.chip);
    if (second_) result_.second_opinion = comparison_on(*second_);
  }

  /// By the compiler, where it has estimated each region by itself, and else by the cost model.
  void report_reach(const Ranking& ranking) {
    const Graph& graph = problem_.graph;
    std::vector<double> costs = modelled_costs(graph, problem_.estimator, problem_.precision);
    for (const RegionPlan& region : untouched_) {
      for (const std::int32_t node : region.staged->region.nodes) costs[node] = 0;
    }
    std::map<std::string, double> by_op{{"", 0}};
    for (std::size_t node = 0; node < costs.size(); ++node)
      by_op[graph.nodes[node].op] += costs[node];
    result_.dearest_op_out_of_reach =
        std::ranges::max_element(by_op, {}, [](const auto& op) { return op.second; })->first;
    if (!compiles_ || !before().microseconds || *before().microseconds == 0) return;
    const auto tidied = compiles_->of(untouched_).microseconds;
    if (!tidied) return;
    const double rest = ranking.time_in_regions ? *tidied - *ranking.time_in_regions
                                                : std::accumulate(costs.begin(), costs.end(), 0.0);
    result_.share_in_reach = std::clamp(1 - (rest / *before().microseconds), 0.0, 1.0);
  }

  /// The winner, then the winner with other layouts in its dearest region. Each has passed.
  std::vector<Plan> finalists(const Plan& winner, const Ranking& ranking, Index wanted) {
    if (wanted <= 0 || !rewrites_anything(winner)) return {};
    std::size_t region = 0;
    const auto cost = [&](std::size_t i) {
      return winner[i].rewrite ? problem_.costs_left_alone[i] : -1;
    };
    for (std::size_t i = 0; i < winner.size(); ++i) region = cost(i) > cost(region) ? i : region;

    std::vector<RegionPlan> tried{winner[region]};
    std::vector<Plan> plans{winner};
    for (const RegionPlan& other : ranking.regions[region]) {
      if (std::ssize(plans) == wanted || std::ssize(tried) == 2 * wanted) break;
      // Plans that the estimate ranks below the original are worth only a device's time.
      if (!other.rewrite && !options_.measure) break;
      const auto is_alike = [&](const RegionPlan& earlier) {
        return have_same_layouts(earlier, other);
      };
      if (!other.rewrite || std::ranges::any_of(tried, is_alike)) continue;
      Plan plan = winner;
      plan[region] = tried.emplace_back(other);
      if (!objection_to(plan)) plans.push_back(std::move(plan));
    }
    return plans;
  }

  /// The best plan of each region, also where the estimate prefers the region as it was.
  Plan all_rewritten(const Ranking& ranking) const {
    Plan plan = untouched_;
    for (std::size_t region = 0; region < plan.size(); ++region) {
      const auto best = std::ranges::find_if(ranking.regions[region], &RegionPlan::rewrite);
      if (best != ranking.regions[region].end()) plan[region] = *best;
    }
    return plan;
  }

  /// The last round: a device times the original and a few plans, and the fastest that is right
  /// wins.
  Plan measured_best(const Plan& winner, const Ranking& ranking) {
    constexpr Index kMostFinalists = 4;
    Plan leader = rewrites_anything(winner) ? winner : all_rewritten(ranking);
    if (leader != winner && objection_to(leader)) leader = winner;
    std::vector<Plan> plans = finalists(leader, ranking, kMostFinalists);
    plans.insert(plans.begin(), untouched_);
    std::vector<std::shared_ptr<const Graph>> graphs;
    graphs.reserve(plans.size());
    for (const Plan& plan : plans) graphs.push_back(problem_.build(plan));
    // Where even the untouched plan differs from it, the original is one more contestant.
    if (is_altered_) graphs.insert(graphs.begin(), given_);
    const std::vector<Measurement> measured = options_.measure(graphs, result_.moved_axes);
    if (measured.size() != graphs.size())
      throw InputError("Options::measure must give one Measurement for each graph");
    if (is_altered_)
      result_.finalists.push_back(
          {{}, compiles_ ? before().microseconds : std::nullopt, measured[0]});
    const std::size_t first = result_.finalists.size();
    std::optional<std::size_t> best;
    for (std::size_t i = 0; i < plans.size(); ++i) {
      const Measurement& own = measured[first + i];
      result_.finalists.push_back(
          {i > 0 || is_altered_ ? describe(plans[i]) : std::vector<std::string>(),
           compiles_ ? compiles_->of(plans[i]).microseconds : std::nullopt, own});
      const bool is_usable = own.failure.empty() && (i > 0 || !objection_to(untouched_));
      if (is_usable && (!best || own.microseconds < measured[first + *best].microseconds)) best = i;
    }
    if (!best) return winner;
    result_.finalists[first + *best].is_chosen = true;
    return plans[*best];
  }

  /// Whether a device ran the model faster as it was given than in any tidied form.
  [[nodiscard]] bool device_prefers_given() const {
    const std::vector<Finalist>& timed = result_.finalists;
    if (timed.empty() || original_fails_ || !timed[0].measured.failure.empty()) return false;
    const auto chosen = std::ranges::find_if(timed, &Finalist::is_chosen);
    return chosen == timed.end() || timed[0].measured.microseconds < chosen->measured.microseconds;
  }

  void add_candidate(const Plan& plan) {
    Candidate candidate{
        .graph = problem_.build(plan), .plan = describe(plan), .stages = stages_of(plan)};
    if (compiles_) candidate.microseconds = compiles_->of(plan).microseconds;
    if (compiles_ && options_.effort != Effort::Fast) {
      const Target other =
          target_of(find_chip(problem_.estimator.soc == "SA8797" ? "SA8255" : "SA8797"));
      candidate.second_opinion_microseconds =
          compiles_->start(plan, second_.value_or(other)).get().microseconds;
    }
    result_.candidates.push_back(std::move(candidate));
  }

  Problem& problem_;
  std::shared_ptr<const Graph> given_;
  bool is_tidied_;
  bool is_altered_;  ///< By tidying, or by an option that changes the inputs and outputs.
  const Options& options_;
  Result& result_;
  Plan untouched_;
  std::optional<Target> second_;
  std::optional<Compiles> compiles_;
  bool original_fails_ = false;
};

}  // namespace

std::optional<Plan> choose_plan(Problem& problem, const Graph& given, Estimator* estimator,
                                const Chip& chip, const Options& options, Result& result) {
  return Judge(problem, given, estimator, chip, options, result).decide();
}

}  // namespace wavefold
