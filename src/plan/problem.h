// A model with its regions, and the cost model's proposals for each.
#pragma once

#include "plan/planner.h"

namespace wavefold {

/// A region cut out of the model or, with none, the whole model.
using Scope = std::optional<std::size_t>;
inline constexpr std::nullopt_t kWholeModel = std::nullopt;

bool rewrites_anything(const Plan& plan);

class Problem {
 public:
  Problem(const Graph& source, const std::vector<Region>& regions, const Target& target,
          Precision planned_precision, bool has_where,
          const std::vector<StagePlan>& same_weights_as);

  [[nodiscard]] Plan untouched() const;
  /// Every other region is left alone.
  [[nodiscard]] Plan only(std::size_t region, RegionPlan plan) const;

  /// Whether the model is little else than one region, so that cutting it out saves nothing.
  [[nodiscard]] bool is_one_region() const;

  [[nodiscard]] std::shared_ptr<const Graph> build(const Plan& plan,
                                                   Scope scope = kWholeModel) const;
  /// As the compiler should see it: quantized, if it will be.
  [[nodiscard]] std::shared_ptr<const Graph> to_estimate(std::shared_ptr<const Graph> built) const;
  /// Whether a node that wavefold wrote has a known fault that spoils results.
  [[nodiscard]] bool would_miscompute(const Graph& built) const;

  const Graph& graph;
  Target estimator;
  Precision precision;
  Planner planner;
  std::vector<std::vector<Proposal>> proposals;
  std::vector<double> costs_left_alone;

 private:
  bool has_where_;
};

}  // namespace wavefold
