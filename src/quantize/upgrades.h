// Chooses the layers that get more bits.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// One step up for a layer.
struct Upgrade {
  double noise = 0;  ///< That it removes.
  double cost = 0;
};

/// Each layer has a ladder of upgrades, which it must take in order. Gives how many each should
/// take, so that together they remove `noise` at little cost. If no choice does, it gives all that
/// remove any.
std::vector<Index> cheapest_upgrades(const std::vector<std::vector<Upgrade>>& ladders,
                                     double noise);

}  // namespace wavefold
