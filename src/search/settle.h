// Finds the best plan that passes every check. When a plan fails, only the part at fault is
// dropped.
#pragma once

#include "search/checks.h"
#include "search/ranking.h"

namespace wavefold {

/// Returns the best plan that passes or, at worst, the untouched plan, even if that fails too. Each
/// dropped plan is removed from the ranking, and added to `ranking.rejected`.
Plan settle(const Problem& problem, Ranking& ranking, Checks& checks, const Budget& budget);

}  // namespace wavefold
