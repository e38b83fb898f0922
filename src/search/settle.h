// Finds the best plan that passes every check. One that fails costs only the part at fault.
#pragma once

#include "search/checks.h"
#include "search/ranking.h"

namespace wavefold {

/// At worst the untouched plan, even if that fails too. Adds what it drops to `ranking.rejected`,
/// and removes it from the ranking.
Plan settle(const Problem& problem, Ranking& ranking, Checks& checks, const Budget& budget);

}  // namespace wavefold
