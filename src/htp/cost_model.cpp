#include "htp/cost_model.h"

namespace wavefold {

std::vector<double> modelled_costs(const Graph& graph, const Target& /*estimator*/) {
  constexpr double kMacsPerMicrosecond = 2e6;
  std::vector<double> costs;
  for (const Node& node : graph.nodes) {
    costs.push_back(static_cast<double>(macs(graph, node)) / kMacsPerMicrosecond);
  }
  return costs;
}

}  // namespace wavefold
