#include "plan/compiles.h"

#include <cmath>

namespace wavefold {

double score_of(const Estimate& estimate) {
  constexpr double kChargePerOpWithoutCost = 0.01;
  if (!compiled(estimate) || !estimate.microseconds) return HUGE_VAL;
  const auto unpriced = static_cast<double>(estimate.ops_without_cost);
  return *estimate.microseconds * (1 + (kChargePerOpWithoutCost * unpriced)) *
         (1 + static_cast<double>(estimate.ops_off_chip));
}

bool hides_more_work(const Estimate& plan, const Estimate& other) {
  return std::isfinite(score_of(other)) &&
         (plan.ops_without_cost > other.ops_without_cost || plan.ops_off_chip > other.ops_off_chip);
}

bool beats(const Estimate& plan, const Estimate& original) {
  if (!std::isfinite(score_of(plan))) return false;
  if (!std::isfinite(score_of(original))) return true;
  return *plan.microseconds < *original.microseconds && !hides_more_work(plan, original);
}

std::size_t fingerprint_of(const Graph& graph) {
  return std::hash<std::string>()(structure_of(graph));
}

void Compiles::skip(const Graph& graph) { skipped_ = fingerprint_of(graph); }

Compiles::Pending Compiles::start(std::shared_ptr<const Graph> built, const Target& target) {
  const std::size_t fingerprint = fingerprint_of(*built);
  if (fingerprint == skipped_)
    return std::async(std::launch::deferred, [] { return Estimate{.skipped = true}; });
  Pending& pending = started_[{target.soc, fingerprint}];
  if (!pending.valid())
    pending = estimator_.estimate(problem_.to_estimate(std::move(built)), target, seconds_each_);
  return pending;
}

}  // namespace wavefold
