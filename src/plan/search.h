// Improves a plan, one move at a time, by the compiler's estimates of the whole model.
#pragma once

#include "plan/planner.h"

namespace wavefold {

/// A model with its regions, and the cost model's proposals for each.
class Problem {
 public:
  Problem(const Graph& source, const std::vector<Region>& regions, const Target& target,
          Precision planned_precision);

  /// The cheapest proposal for each region, unless the region is about as cheap left alone.
  [[nodiscard]] Plan modelled_best() const;
  [[nodiscard]] Plan untouched() const;
  [[nodiscard]] std::shared_ptr<const Graph> build(const Plan& plan) const;
  /// As the compiler should see it: quantized, if it will be.
  [[nodiscard]] std::shared_ptr<const Graph> to_estimate(std::shared_ptr<const Graph> built) const;

  const Graph& graph;
  Target estimator;
  Precision precision;
  Planner planner;
  std::vector<std::vector<Proposal>> proposals;
  std::vector<double> costs_left_alone;
};

struct Trial {
  Plan plan;
  Estimate estimate;
};

struct SearchLimits {
  double compile_seconds;  ///< In all, as predicted from each graph, so that the search repeats.
  double seconds_each;
  std::size_t trials;
};

SearchLimits limits_for(Effort effort);

/// Lower is better. An op with no cost counts as free, so each is charged a share of the time.
double score_of(const Estimate& estimate);

/// Every plan that was compiled, the best first.
std::vector<Trial> search(Problem& problem, Estimator& estimator, const Options& options);

}  // namespace wavefold
