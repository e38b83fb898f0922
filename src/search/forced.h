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
/// With `tries_every_row`, each site is respelled, and not only those that are sure to gain.
Forced force_random_plan(Graph graph, std::uint32_t seed, bool plausible, Precision precision,
                         bool tries_every_row = false);

}  // namespace wavefold
