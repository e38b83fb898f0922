#include "plan/problem.h"

#include <algorithm>

#include "graph/quantization.h"
#include "htp/cost_model.h"
#include "htp/faults.h"
#include "lower/assemble.h"
#include "lower/without_where.h"

namespace wavefold {

bool rewrites_anything(const Plan& plan) { return std::ranges::any_of(plan, &RegionPlan::rewrite); }

Problem::Problem(const Graph& source, const std::vector<Region>& regions, const Target& target,
                 Precision planned_precision, bool has_where,
                 const std::vector<StagePlan>& same_weights_as)
    : graph(source),
      estimator(target),
      precision(planned_precision),
      planner(source, target, planned_precision, same_weights_as),
      has_where_(has_where) {
  const std::vector<double> costs = modelled_costs(graph, estimator, precision);
  for (const Region& region : regions) {
    proposals.push_back(planner.propose(region));
    double cost = 0;
    for (const std::int32_t node : region.nodes) cost += costs[node];
    costs_left_alone.push_back(cost);
  }
}

Plan Problem::untouched() const {
  Plan plan;
  for (const std::vector<Proposal>& own : proposals) {
    plan.push_back(own[0].plan);
    plan.back().rewrite = false;
  }
  return plan;
}

Plan Problem::only(std::size_t region, RegionPlan plan) const {
  Plan whole = untouched();
  whole[region] = std::move(plan);
  return whole;
}

bool Problem::is_one_region() const {
  return proposals.size() == 1 &&
         costs_left_alone[0] > 0.8 * modelled_total(graph, estimator, precision);
}

std::shared_ptr<const Graph> Problem::build(const Plan& plan, Scope scope) const {
  Graph built = rewrites_anything(plan) ? assemble(graph, plan, precision) : graph;
  if (!has_where_) replace_where(built);
  if (!scope) return std::make_shared<const Graph>(std::move(built));

  const Region& region = plan[*scope].staged->region;
  // A node is known by what it writes, since one that tidying wrote has no origin.
  std::vector<bool> is_elsewhere(built.tensors.size());
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.outputs) {
      if (id != kNoTensor) is_elsewhere[id] = true;
    }
  }
  for (const std::int32_t node : region.nodes) {
    for (const TensorId id : graph.nodes[node].outputs) is_elsewhere[id] = false;
  }
  std::vector<bool> keep;
  keep.reserve(built.nodes.size());
  for (const Node& node : built.nodes) {
    keep.push_back(std::ranges::none_of(
        node.outputs, [&](TensorId id) { return id != kNoTensor && is_elsewhere[id]; }));
  }
  std::vector<TensorId> outputs;
  outputs.reserve(region.exits.size());
  for (const Port& exit : region.exits) outputs.push_back(exit.tensor);
  return std::make_shared<const Graph>(cut_out(built, std::move(keep), std::move(outputs)));
}

std::shared_ptr<const Graph> Problem::to_estimate(std::shared_ptr<const Graph> built) const {
  if (precision == Precision::Float16) return built;
  return std::make_shared<const Graph>(with_placeholder_quantization(*built, precision));
}

bool Problem::would_miscompute(const Graph& built) const {
  return std::ranges::any_of(find_miscomputed(built, precision), [&](const FoundFault& found) {
    return built.nodes[found.node].origin < 0;
  });
}

}  // namespace wavefold
