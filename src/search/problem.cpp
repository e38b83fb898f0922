#include "search/problem.h"

#include <algorithm>

#include "htp/cost_model.h"
#include "htp/faults.h"
#include "lower/assemble.h"
#include "lower/without_where.h"
#include "search/one_chunk.h"
#include "search/precision.h"

namespace wavefold {

bool have_same_layouts(const RegionPlan& a, const RegionPlan& b) {
  return a.rewrite == b.rewrite && a.staged == b.staged && a.layouts == b.layouts;
}

bool Plan::rewrites_a_region() const { return std::ranges::any_of(regions, &RegionPlan::rewrite); }
bool Plan::respells_a_site() const { return std::ranges::count(respelled, true) > 0; }

bool Plan::operator==(const Plan& other) const {
  const auto is_same = [](const RegionPlan& a, const RegionPlan& b) {
    return (!a.rewrite && !b.rewrite) || a == b;
  };
  return respelled == other.respelled && std::ranges::equal(regions, other.regions, is_same);
}

Plan Plan::with(std::size_t region, RegionPlan own) const {
  Plan changed = *this;
  changed.regions[region] = std::move(own);
  return changed;
}

Plan Plan::only_sites() const {
  Plan changed = *this;
  for (RegionPlan& region : changed.regions) region.rewrite = false;
  return changed;
}

Problem::Problem(const Graph& adapted, const Respelled& respelled,
                 const std::vector<Region>& regions, Compiles& own_compiles, const Options& options)
    : graph(respelled.graph),
      sites(respelled.sites),
      compiles(own_compiles),
      planner(graph, compiles.ranks, compiles.precision, options.same_weights_as),
      adapted_(adapted),
      respelled_(respelled),
      has_where_(has_where(options, compiles.precision)) {
  const std::vector<double> costs = modelled_costs(graph, compiles.ranks, compiles.precision);
  for (const Region& region : regions) {
    proposals.push_back(planner.propose(region));
    double cost = 0;
    for (const std::int32_t node : region.nodes) cost += costs[node];
    costs_left_alone.push_back(cost);
  }
}

Plan Problem::untouched() const {
  Plan plan{.respelled = std::vector<bool>(sites.size())};
  for (const std::vector<Proposal>& own : proposals) plan.regions.push_back(own[0].plan);
  return plan.only_sites();
}

bool Problem::is_one_region() const {
  return proposals.size() == 1 &&
         costs_left_alone[0] > 0.8 * modelled_total(graph, compiles.ranks, compiles.precision);
}

std::shared_ptr<const Graph> Problem::whole(const Plan& plan) const {
  constexpr std::size_t kKept = 4;
  for (const auto& [known, built] : latest_) {
    if (known == plan) return built;
  }
  Graph built;
  if (plan.rewrites_a_region() || plan.respells_a_site()) {
    built = with_only(adapted_, respelled_, plan.respelled,
                      plan.rewrites_a_region() ? assemble(graph, plan.regions) : graph);
  } else {
    built = adapted_;
    built.tensors.insert(built.tensors.end(), graph.tensors.begin() + std::ssize(built.tensors),
                         graph.tensors.end());
  }
  if (!has_where_) replace_where(built);
  if (latest_.size() == kKept) latest_.pop_front();
  return latest_.emplace_back(plan, std::make_shared<const Graph>(std::move(built))).second;
}

std::shared_ptr<const Graph> Problem::build(const Plan& plan, Scope scope) const {
  if (!scope) return whole(plan);
  const Region& region = plan.regions[*scope].staged->region;
  // If a region ends inside a site's replacement, its exit exists only with that site respelled.
  Plan around = plan;
  for (std::size_t site = 0; site < sites.size(); ++site) {
    const auto ends_inside = [&](const Node& node) {
      return std::ranges::count(region.exits, node.outputs[0], &Port::tensor) > 0 &&
             std::ranges::count(sites[site].outputs, node.outputs[0]) == 0;
    };
    if (std::ranges::any_of(sites[site].replacement, ends_inside)) around.respelled[site] = true;
  }
  const std::shared_ptr<const Graph> held = whole(around);
  const Graph& built = *held;
  // Nodes are identified by their outputs, since the nodes of a replacement have no origin.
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

std::shared_ptr<const Graph> Problem::build_one_chunk(const RegionPlan& plan) const {
  Graph chunk = one_chunk_of(graph, plan);
  if (!has_where_) replace_where(chunk);
  return std::make_shared<const Graph>(std::move(chunk));
}

Estimate Problem::repeated(Estimate of_chunk, const RegionPlan& plan) {
  of_chunk.ops_without_cost *= plan.staged->chunks;
  if (of_chunk.microseconds) {
    *of_chunk.microseconds *= static_cast<double>(plan.staged->chunks);
    *of_chunk.microseconds += planner.cost_outside_chunks(plan);
  }
  return of_chunk;
}

bool Problem::would_miscompute(const Graph& built) const {
  return std::ranges::any_of(
      find_miscomputed(built, compiles.precision), [&](const FoundFault& found) {
        return built.nodes[found.node].origin < 0 && !found.fault->is_in_every_layout;
      });
}

}  // namespace wavefold
