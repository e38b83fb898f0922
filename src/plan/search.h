// Improves a plan, one move at a time, by the compiler's estimates.
#pragma once

#include "plan/compiles.h"

namespace wavefold {

struct Trial {
  Plan plan;
  Estimate estimate;
};

struct SearchTask {
  Plan seed;
  Scope scope;
  Compiles::Pending original;  ///< Of the same scope.
  double compile_seconds = 0;
  std::size_t trials = 0;
  /// If there are any, the only moves are to leave these regions alone.
  std::vector<std::size_t> doubtful;
  /// Called with the number of plans compiled, and the best estimate among them.
  std::function<void(std::size_t, const Estimate&)> progress;
};

/// Every plan that was compiled, the best first.
std::vector<Trial> search(Problem& problem, Compiles& compiles, const SearchTask& task);

}  // namespace wavefold
