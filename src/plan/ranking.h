// Ranks each region's plans against leaving it alone, and then the regions together.
#pragma once

#include "plan/search.h"

namespace wavefold {

/// A region's plans, the best first. Leaving it alone is one of them.
using Alternatives = std::vector<RegionPlan>;

struct Ranking {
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

Ranking rank_by_cost_model(const Problem& problem);

/// `second` is the other estimator of a chip that has none of its own.
Ranking rank_by_compiler(Problem& problem, Compiles& compiles, const std::optional<Target>& second,
                         const Options& options);

/// Whether two plans differ in no more than their methods and edges.
bool have_same_layouts(const RegionPlan& a, const RegionPlan& b);

}  // namespace wavefold
