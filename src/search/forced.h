// Plans chosen at random and not for profit: for testing every layout, and fitting the cost model.
#pragma once

#include "graph/graph.h"

namespace wavefold {

struct Forced {
  Graph graph;
  std::vector<std::string> plan;
  std::vector<Refusal> refusals;
  std::vector<Respelling> respelled;
};

/// With `plausible`, only layouts that the planner would consider. Otherwise any that is legal.
Forced force_random_plan(Graph graph, std::uint32_t seed, bool plausible, Precision precision);

}  // namespace wavefold
