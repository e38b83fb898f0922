#include <numeric>

#include "graph/validate.h"
#include "htp/chips.h"
#include "htp/cost_model.h"

namespace wavefold {

Result optimize(Graph graph, const Options& options, Estimator* estimator) {
  validate(graph);
  const Chip& chip = find_chip(options.soc);
  Result result;
  result.chip = target_of(chip);
  result.estimator = estimator_for(chip);
  for (std::int32_t i = 0; i < std::ssize(graph.nodes); ++i) graph.nodes[i].origin = i;
  const std::vector<double> costs = modelled_costs(graph, result.estimator);
  result.modelled_before = result.modelled_after = std::reduce(costs.begin(), costs.end());
  result.graph = std::make_shared<const Graph>(std::move(graph));
  if (estimator == nullptr || options.effort == Effort::Fast) return result;
  const auto compare = [&](const Target& target) {
    const Estimate estimate = estimator->estimate(result.graph, target, 120).get();
    return Comparison{.target = target, .before = estimate, .after = estimate};
  };
  result.ranking = compare(result.estimator);
  if (const auto second = second_estimator_for(chip)) result.second_opinion = compare(*second);
  result.on_chip = compare(result.chip);
  return result;
}

}  // namespace wavefold
