#include "search/checks.h"

#include <algorithm>

#include "htp/cost_model.h"

namespace wavefold {

std::optional<Objection> Checks::compiler_objection(const std::shared_ptr<const Graph>& graph,
                                                    const Target& target,
                                                    const std::string& name) const {
  const Estimate estimate = problem_.compiles.result_on(graph, target);
  if (estimate.skipped || (compiled(estimate) && estimate.ops_off_chip == 0)) return std::nullopt;
  const Estimate original = problem_.compiles.given_on(target);
  if (estimate.gave_up && !compiled(original)) return std::nullopt;
  if (!compiled(estimate))
    return Objection{name, "on " + target.soc + ", " + estimate.failure, refused(original)};
  if (!compiled(original) || estimate.ops_off_chip <= original.ops_off_chip) return std::nullopt;
  return Objection{name, "on " + target.soc + ", it leaves more ops to the CPU"};
}

std::optional<Objection> Checks::check(const Plan& plan) {
  if (plan.regions.empty() && plan.respelled.empty()) return std::nullopt;
  const auto graph = problem_.build(plan);
  if (problem_.would_miscompute(*graph))
    return Objection{"compiler", "it has a pattern that the compiler is known to miscompute"};
  Compiles& compiles = problem_.compiles;
  const bool is_changed = plan.rewrites_a_region() || plan.respells_a_site();
  const auto of_estimator = [&] {
    return is_changed ? compiler_objection(graph, compiles.ranks, "compiler") : std::nullopt;
  };
  if (is_changed) {
    compiles.start(graph);
    compiles.start(graph, compiles.chip);
  }
  const bool is_quick = compiles.predicted_seconds(*graph) < kSlowCompileSeconds;
  if (auto objection = is_quick ? of_estimator() : std::nullopt) return objection;
  // The caller's check runs while the compiles finish. If both object, the compiler's objection is
  // returned, since it is clearer.
  auto objection = options_.accept ? options_.accept(graph, moved_) : std::nullopt;
  if (auto late = of_estimator()) return late;
  const auto of_chip = compiler_objection(graph, compiles.chip, "chip");
  return of_chip ? of_chip : objection;
}

std::optional<Objection> Checks::objection_to(const Plan& plan) {
  for (const auto& [known, objection] : verdicts_) {
    if (known == plan) return objection;
  }
  std::optional<Objection> objection;
  if (!deadline_.has_passed()) objection = check(plan);
  if (deadline_.has_passed()) {
    is_out_of_time_ = deadline_.cuts_short();
    return Objection{"time", "the time was over before it was checked"};
  }
  original_fails_ |= objection && objection->original_too;
  return verdicts_.emplace_back(plan, objection).second;
}

double Checks::time_of(const Plan& plan) const {
  const Compiles& compiles = problem_.compiles;
  if (has_time(problem_.estimate(plan.only_sites()))) return score_of(problem_.estimate(plan));
  return modelled_total(*problem_.build(plan), compiles.ranks, compiles.precision);
}

Plan Checks::best_that_passed(Plan plan) const {
  bool has_failed = std::ranges::any_of(
      verdicts_, [&](const auto& verdict) { return verdict.second && verdict.first == plan; });
  for (const auto& [other, objection] : verdicts_) {
    if (objection || other == plan) continue;
    if (has_failed || time_of(other) < time_of(plan)) plan = other;
    has_failed = false;
  }
  return plan;
}

}  // namespace wavefold
