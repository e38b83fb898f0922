// How much a search may spend: in compiles, whose count is the same on any machine, and in time.
#pragma once

#include <cmath>

#include "wavefold/wavefold.h"

namespace wavefold {

/// A plan that is predicted to compile for longer is searched on one chunk, and is checked while
/// it compiles.
inline constexpr double kSlowCompileSeconds = 12;

struct Budget {
  /// The total compile time. It is predicted from each graph, so that the search is reproducible.
  double compile_seconds;
  double seconds_each;    ///< The CPU time after which one compile is given up.
  std::size_t trials;     ///< The most plans to compile for each region.
  double patience;        ///< A search has converged after these seconds with no real gain.
  std::size_t finalists;  ///< The most plans that the second estimator ranks.
  std::size_t spellings;  ///< The most spellings to try for one site.
  std::size_t checks;     ///< The most whole plans to check while looking for one that is accepted.
};

inline Budget budget_for(Effort effort, std::int32_t max_plans) {
  Budget budget{150, 200, 72, 12, 6, 6, 16};
  if (effort == Effort::Fast) budget = {6, 30, 5, 6, 0, 2, 16};
  if (effort == Effort::Thorough) budget = {1200, 600, 600, 300, 16, 16, 48};
  if (max_plans > 0) budget.trials = max_plans;
  return budget;
}

/// When the caller wants the search to end.
class Deadline {
 public:
  explicit Deadline(const Options& options) : options_(options) {}

  [[nodiscard]] double seconds_left() const {
    return options_.seconds_left ? options_.seconds_left() : HUGE_VAL;
  }
  [[nodiscard]] bool has_passed() const { return seconds_left() <= 0; }

  /// The time that the search must leave for what follows it.
  void keep_back(double seconds) { kept_back_ = seconds; }

  /// Whether to stop now. Call it only when work remains, since it records the search as cut short.
  bool cuts_short() {
    has_cut_ = has_cut_ || seconds_left() <= kept_back_ ||
               (options_.wants_to_stop && options_.wants_to_stop());
    return has_cut_;
  }
  [[nodiscard]] bool has_cut() const { return has_cut_; }

 private:
  const Options& options_;
  double kept_back_ = 0;
  bool has_cut_ = false;
};

}  // namespace wavefold
