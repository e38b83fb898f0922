// Ranks each site's two spellings, each region's plans against leaving the region alone, and then
// the whole model.
#pragma once

#include "search/search.h"

namespace wavefold {

/// A region's plans, the best first. Leaving the region alone counts as one plan.
using Alternatives = std::vector<RegionPlan>;

struct Ranking {
  std::vector<bool> respelled;  ///< For each site.
  std::vector<Alternatives> regions;
  std::size_t plans_compiled = 0;
  /// The sum of the original regions' estimates, if the regions were compiled apart from the rest.
  std::optional<double> time_in_regions;
  /// One rejection for each region whose original compiled, but none of whose plans did.
  std::vector<Rejection> rejected;
  /// By region: a faster plan that lost only because it adds ops which the estimate omits.
  std::map<std::size_t, Rejection> doubted;

  [[nodiscard]] Plan best() const;
  void leave_alone_first(std::size_t region);
};

/// Ranks by the compiler's estimates or, with no compiler, by the cost model.
Ranking rank(Problem& problem, const Budget& budget, Deadline& deadline, const Options& options);

/// Whether the compiler's estimates show `plan` to be no better than `other`. An estimate omits the
/// ops that run on the CPU, so `plan` never loses to a plan that has more such ops.
bool loses_to(const Problem& problem, const Plan& plan, const Plan& other);

}  // namespace wavefold
