// Asks the Estimator about graphs, once each. With no Estimator, the cost model answers.
#pragma once

#include "search/budget.h"

namespace wavefold {

inline bool compiled(const Estimate& estimate) {
  return !estimate.skipped && estimate.failure.empty();
}
inline bool refused(const Estimate& estimate) {
  return !estimate.failure.empty() && !estimate.gave_up;
}

/// The score that ranks an estimate, where lower is better. The compiler counts an op with no cost
/// data as free, so the score charges each such op a share of the time.
double score_of(const Estimate& estimate);
inline bool has_time(const Estimate& estimate) { return std::isfinite(score_of(estimate)); }

/// Whether `plan` has more ops with no cost data, or more ops on the CPU, than `other`.
bool hides_more_work(const Estimate& plan, const Estimate& other);

/// Whether a plan is faster without relying on more ops that have no cost data or run on the CPU.
/// Any plan with an estimate beats an original that has no estimate, or has more ops on the CPU.
bool beats(const Estimate& plan, const Estimate& original);

/// Equal for graphs that differ only in names and weights' values.
std::size_t fingerprint_of(const Graph& graph);

class Compiles {
 public:
  using Pending = std::shared_future<Estimate>;

  /// `given` is the caller's graph, after `prepare`. Its compile starts at once.
  Compiles(Estimator* estimator, const Options& options, std::shared_ptr<const Graph> given);

  [[nodiscard]] bool has_compiler() const { return estimator_ != nullptr; }

  Pending start(std::shared_ptr<const Graph> built, const Target& target);
  Pending start(std::shared_ptr<const Graph> built) { return start(std::move(built), ranks); }

  /// Predicts the compile time from the graph alone, so that decisions based on the prediction are
  /// the same on any machine.
  [[nodiscard]] double predicted_seconds(const Graph& graph) const;

  /// The original's estimate. If its compile for `ranks` hit a limit, the original is not compiled
  /// for another chip.
  Estimate given_on(const Target& target);
  /// The estimate of any graph. If the graph is the original, this is `given_on`.
  Estimate result_on(std::shared_ptr<const Graph> built, const Target& target);

  const std::shared_ptr<const Graph> given;
  const Precision precision;
  const Target chip;
  const Target ranks;  ///< The chip whose estimates rank the plans: `chip`, or its stand-in.
  const std::optional<Target> second;

 private:
  Estimator* estimator_;
  double most_seconds_;
  double seconds_each_;
  double seconds_for_given_ = seconds_each_;
  std::size_t given_fingerprint_;
  bool skips_given_;
  std::map<std::pair<std::string, std::size_t>, Pending> started_;
};

}  // namespace wavefold
