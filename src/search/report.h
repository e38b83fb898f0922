// Describes the plan that won, and compares it with the original.
#pragma once

#include "search/ranking.h"

namespace wavefold {

/// Keeps the compiler busy with what `report` will need, while the plan is checked.
void start_comparisons(const Problem& problem, const Plan& plan, const Options& options);

void report(const Problem& problem, const Ranking& ranking, const Plan& plan,
            const Options& options, Result& result);

}  // namespace wavefold
