// Asks the Estimator about plans, once each.
#pragma once

#include "plan/budget.h"
#include "plan/problem.h"

namespace wavefold {

inline bool compiled(const Estimate& estimate) {
  return !estimate.skipped && estimate.failure.empty();
}
inline bool refused(const Estimate& estimate) {
  return !estimate.failure.empty() && !estimate.gave_up;
}

/// Lower is better. An op with no cost counts as free, so each is charged a share of the time.
double score_of(const Estimate& estimate);

/// Whether more of its ops have no cost, or leave the chip, than of `other`'s.
bool hides_more_work(const Estimate& plan, const Estimate& other);

/// Whether a plan is faster, and not by way of ops that have no cost or leave the chip. Any plan
/// with an estimate beats an original with none.
bool beats(const Estimate& plan, const Estimate& original);

class Compiles {
 public:
  using Pending = std::shared_future<Estimate>;

  Compiles(const Problem& problem, Estimator& estimator, double seconds_each)
      : problem_(problem), estimator_(estimator), seconds_each_(seconds_each) {}

  /// From now on this graph is not compiled, for any target.
  void skip(const Graph& graph);

  Pending start(std::shared_ptr<const Graph> built, const Target& target);
  Pending start(const Plan& plan, const Target& target, Scope scope = kWholeModel) {
    return start(problem_.build(plan, scope), target);
  }
  /// Of the whole model, on the estimator that ranks.
  Estimate of(const Plan& plan) { return start(plan, problem_.estimator).get(); }

 private:
  const Problem& problem_;
  Estimator& estimator_;
  double seconds_each_;
  std::optional<std::size_t> skipped_;
  std::map<std::pair<std::string, std::size_t>, Pending> started_;
};

/// Equal for graphs that differ only in names and weights' values.
std::size_t fingerprint_of(const Graph& graph);

}  // namespace wavefold
