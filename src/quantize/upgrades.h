// Chooses the layers that get more bits.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// One increase in a layer's bit widths.
struct Upgrade {
  double noise = 0;  ///< The noise that the upgrade removes.
  double cost = 0;
};

/// Each layer has a ladder of upgrades, which it must take in order. Returns how many upgrades each
/// layer should take to remove `noise` in total at little cost. If no choice removes that much,
/// takes every upgrade that removes any noise.
std::vector<Index> cheapest_upgrades(const std::vector<std::vector<Upgrade>>& ladders,
                                     double noise);

}  // namespace wavefold
