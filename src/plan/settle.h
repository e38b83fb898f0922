// Finds the best plan that passes every check. One that fails costs only the part at fault.
#pragma once

#include "plan/ranking.h"

namespace wavefold {

struct Checks {
  /// None if the plan passes. It is asked once for each plan.
  std::function<std::optional<Objection>(const Plan&)> objection_to;
  /// Lower is faster.
  std::function<double(const Plan&)> time_of;
  std::size_t most = 0;
};

/// At worst the untouched plan, even if that fails too. Adds what it drops to `ranking.rejected`,
/// and removes it from the ranking.
Plan settle(const Problem& problem, Ranking& ranking, const Checks& checks);

}  // namespace wavefold
