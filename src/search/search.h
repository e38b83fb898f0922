// Improves plans, one move at a time, by the compiler's estimates.
#pragma once

#include <cmath>

#include "search/problem.h"

namespace wavefold {

struct Trial {
  Plan plan;
  Estimate estimate;
  bool is_from_one_chunk = false;
};

struct SearchTask {
  Plan seed;
  Scope scope;
  Compiles::Pending original;  ///< The original's estimate, for the same scope.
  double compile_seconds = 0;
  std::size_t trials = 0;
  double patience = HUGE_VAL;
  /// If not empty, the only moves are to leave these regions alone.
  std::vector<std::size_t> doubtful;
};

/// Runs the tasks side by side. Each task's result is the same as if it ran alone, however many
/// compiles run at once. Returns, for each task, every plan that was compiled, the best first.
std::vector<std::vector<Trial>> search(Problem& problem, const std::vector<SearchTask>& tasks,
                                       Deadline& deadline, const Options& options);

}  // namespace wavefold
