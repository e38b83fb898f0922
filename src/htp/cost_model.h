// Predicts the compiler's estimate from shapes alone.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// Microseconds for each node of a validated graph on an estimator. 0 where shapes are unknown.
std::vector<double> modelled_costs(const Graph& graph, const Target& estimator);

/// The same for a graph whose quantization is annotated, and whose float ops run in `precision`.
std::vector<double> modelled_costs(const Graph& graph, const Target& estimator,
                                   Precision precision);

double modelled_total(const Graph& graph, const Target& estimator, Precision precision);

}  // namespace wavefold
