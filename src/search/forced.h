// Plans chosen at random instead of for speed, to test every layout and to fit the cost model.
#pragma once

#include "graph/graph.h"

namespace wavefold {

struct Forced {
  Graph graph;
  std::vector<std::string> plan;
  std::vector<Refusal> refusals;
  std::vector<Respelling> respelled;
};

/// With `plausible`, picks only layouts that the planner would consider, and otherwise any legal
/// layout. With `tries_every_row`, every site is respelled, not only the sites that are sure to
/// gain.
Forced force_random_plan(Graph graph, std::uint32_t seed, bool plausible, Precision precision,
                         bool tries_every_row = false);

}  // namespace wavefold
