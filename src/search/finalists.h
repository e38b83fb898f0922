// The few plans that are timed on a device, or that the caller keeps in order to time them.
#pragma once

#include "search/checks.h"
#include "search/ranking.h"

namespace wavefold {

/// The last round: a device times the original and a few plans, and the fastest correct one wins.
Plan measured_best(const Problem& problem, const Ranking& ranking, const Plan& winner,
                   Checks& checks, const Options& options, Result& result);

/// The winner and its nearest rivals, up to Options::keep_candidates. Each has passed its checks.
std::vector<Candidate> candidates_for(const Problem& problem, const Ranking& ranking,
                                      const Plan& winner, Checks& checks, const Options& options);

}  // namespace wavefold
