// Ranks each site's two spellings, each region's plans against leaving it alone, and then the
// whole.
#pragma once

#include "search/search.h"

namespace wavefold {

/// A region's plans, the best first. Leaving it alone is one of them.
using Alternatives = std::vector<RegionPlan>;

struct Ranking {
  std::vector<bool> respelled;  ///< For each site.
  std::vector<Alternatives> regions;
  std::size_t plans_compiled = 0;
  /// The sum of the regions' own estimates as given, if they were compiled apart from the rest.
  std::optional<double> time_in_regions;
  /// For regions of which no plan compiled, though the region itself did.
  std::vector<Rejection> rejected;
  /// By region: a faster plan that lost only for the ops that its estimate leaves out.
  std::map<std::size_t, Rejection> doubted;

  [[nodiscard]] Plan best() const;
  void leave_alone_first(std::size_t region);
};

/// By the compiler or, with none, by the cost model.
Ranking rank(Problem& problem, const Budget& budget, Deadline& deadline, const Options& options);

/// Whether the compiler's estimate speaks against `plan`, compared with `other`. An estimate leaves
/// out the ops that run on the CPU, so it cannot speak for keeping them there.
bool loses_to(const Problem& problem, const Plan& plan, const Plan& other);

}  // namespace wavefold
