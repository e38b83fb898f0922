#include "htp/cost_model.h"

#include <numeric>

#include "graph/quantization.h"
#include "htp/cost_table.h"
#include "htp/habits.h"

namespace wavefold {

std::vector<double> modelled_costs(const Graph& graph, const Target& estimator) {
  Graph annotated = graph;
  annotate_quantization(annotated);
  return modelled_costs(annotated, estimator, Precision::Float16);
}

std::vector<double> modelled_costs(const Graph& graph, const Target& estimator,
                                   Precision precision) {
  const auto column = estimator.soc == "SA8797" ? &Prices::on_sa8797 : &Prices::on_sa8255;
  std::vector<double> costs;
  costs.reserve(graph.nodes.size());
  for (const NodeWork& work : count_work(graph, estimator, precision)) {
    double cost = long_max_pool_microseconds(graph, graph.nodes[costs.size()]);
    for (const Prices& row : kPrices) {
      cost += work.amounts.at(static_cast<std::size_t>(row.kind)) *
              (row.*column).at(static_cast<std::size_t>(work.precision));
    }
    costs.push_back(cost);
  }
  return costs;
}

double modelled_total(const Graph& graph, const Target& estimator, Precision precision) {
  const std::vector<double> costs = modelled_costs(graph, estimator, precision);
  return std::accumulate(costs.begin(), costs.end(), 0.0);
}

}  // namespace wavefold
