// How much each effort may spend.
#pragma once

#include "wavefold/wavefold.h"

namespace wavefold {

struct Budget {
  double compile_seconds;  ///< In all, as predicted from each graph, so that the search repeats.
  double seconds_each;
  std::size_t trials;     ///< For each region.
  std::size_t regions;    ///< That differ in structure. Any further ones stay as they are.
  std::size_t finalists;  ///< For the second estimator to rank.
  std::size_t checks;     ///< Of whole plans, while looking for one that is accepted.
};

inline Budget budget_for(const Options& options) {
  Budget budget{150, 200, 72, 64, 6, 16};
  if (options.effort == Effort::Fast) budget = {6, 30, 5, 16, 0, 16};
  if (options.effort == Effort::Thorough) budget = {1200, 600, 600, 256, 16, 48};
  if (options.max_plans > 0) budget.trials = options.max_plans;
  return budget;
}

}  // namespace wavefold
