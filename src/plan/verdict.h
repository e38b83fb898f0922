// Ranks the plans, settles on one that passes its checks, and reports on it.
#pragma once

#include "htp/chips.h"
#include "plan/problem.h"

namespace wavefold {

/// Fills in the result's estimates, rejections and candidates, and returns the winner. With no
/// estimator the cost model ranks.
Plan choose_plan(Problem& problem, Estimator* estimator, const Chip& chip, const Options& options,
                 Result& result);

}  // namespace wavefold
