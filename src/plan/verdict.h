// Chooses between the plans that the search compiled and the untouched model.
#pragma once

#include "htp/chips.h"
#include "plan/search.h"

namespace wavefold {

/// Fills in the result's candidates from the planner's proposals, and returns the cheapest.
Plan choose_by_cost_model(const Problem& problem, const Options& options, Result& result);

/// Runs the search, fills in the result's estimates and candidates, and returns the winner.
Plan choose_by_compiler(Problem& problem, Estimator& estimator, const Chip& chip,
                        const Options& options, Result& result);

}  // namespace wavefold
