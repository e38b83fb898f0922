// Ranks the plans, settles on one that passes its checks, and reports on it.
#pragma once

#include "htp/chips.h"
#include "plan/problem.h"

namespace wavefold {

/// Fills in the result's estimates, rejections and candidates, and returns the winner. With no
/// estimator the cost model ranks. `given` is the user's graph, which the problem's may be a tidied
/// form of. None if that tidying itself fails a check or loses time.
std::optional<Plan> choose_plan(Problem& problem, const Graph& given, Estimator* estimator,
                                const Chip& chip, const Options& options, Result& result);

}  // namespace wavefold
