// A model with its sites and regions, the cost model's proposals for each, and the plans for it.
#pragma once

#include <deque>

#include "respell/respell.h"
#include "search/compiles.h"
#include "search/planner.h"

namespace wavefold {

/// Whether two plans differ in no more than their methods and edges.
bool have_same_layouts(const RegionPlan& a, const RegionPlan& b);

/// A choice for each site and each region.
struct Plan {
  std::vector<bool> respelled;
  RegionPlans regions;

  [[nodiscard]] bool rewrites_a_region() const;
  [[nodiscard]] bool respells_a_site() const;
  [[nodiscard]] Plan with(std::size_t region, RegionPlan own) const;
  /// This plan with every region left alone.
  [[nodiscard]] Plan only_sites() const;

  /// Ignores the layouts and methods of a region that is left alone.
  bool operator==(const Plan& other) const;
};

/// The index of a region to cut out of the model or, if unset, the whole model.
using Scope = std::optional<std::size_t>;
inline constexpr std::nullopt_t kWholeModel = std::nullopt;

class Problem {
 public:
  /// `adapted` is the model with its final inputs and outputs. `respelled` is that model with every
  /// site respelled, and `regions` were found in it.
  Problem(const Graph& adapted, const Respelled& respelled, const std::vector<Region>& regions,
          Compiles& own_compiles, const Options& options);

  /// No site is respelled, and no region rewritten.
  [[nodiscard]] Plan untouched() const;

  /// Whether the model is almost entirely one region, so that cutting the region out saves nothing.
  [[nodiscard]] bool is_one_region() const;

  [[nodiscard]] std::shared_ptr<const Graph> build(const Plan& plan,
                                                   Scope scope = kWholeModel) const;
  /// Starts a compile for the estimator that ranks.
  [[nodiscard]] Compiles::Pending start(const Plan& plan, Scope scope = kWholeModel) const {
    return compiles.start(build(plan, scope));
  }
  [[nodiscard]] Estimate estimate(const Plan& plan) const { return start(plan).get(); }
  /// The region's first chunk, as the compiler should see it.
  [[nodiscard]] std::shared_ptr<const Graph> build_one_chunk(const RegionPlan& plan) const;
  /// The whole region's estimate from that of one chunk, with the cost model's price of the rest.
  Estimate repeated(Estimate of_chunk, const RegionPlan& plan);
  /// Whether a node that wavefold wrote has a known fault that spoils results.
  [[nodiscard]] bool would_miscompute(const Graph& built) const;

  const Graph& graph;  ///< With every site respelled.
  const std::vector<Site>& sites;
  Compiles& compiles;
  Planner planner;
  std::vector<std::vector<Proposal>> proposals;
  std::vector<double> costs_left_alone;

 private:
  [[nodiscard]] std::shared_ptr<const Graph> whole(const Plan& plan) const;

  const Graph& adapted_;
  const Respelled& respelled_;
  bool has_where_;
  // A plan's estimate, checks and report each need its graph, and a long one is slow to build.
  mutable std::deque<std::pair<Plan, std::shared_ptr<const Graph>>> latest_;
};

}  // namespace wavefold
