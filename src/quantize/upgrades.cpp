#include "quantize/upgrades.h"

#include <algorithm>
#include <cmath>

namespace wavefold {

/// Greedily takes the upgrade with the best ratio of noise to cost. Before each pick, also tries to
/// finish by upgrading a single layer, since the last greedy pick may be far larger than needed.
std::vector<Index> cheapest_upgrades(const std::vector<std::vector<Upgrade>>& ladders,
                                     double noise) {
  std::vector<Index> taken(ladders.size());
  std::vector<Index> best;
  double spent = 0;
  double least_cost = HUGE_VAL;
  while (noise > 0) {
    Upgrade next{.noise = 0, .cost = 1};
    std::pair<std::size_t, Index> place;
    for (std::size_t layer = 0; layer < ladders.size(); ++layer) {
      Upgrade sum;
      for (Index step = taken[layer]; step < std::ssize(ladders[layer]); ++step) {
        sum = {sum.noise + ladders[layer][step].noise, sum.cost + ladders[layer][step].cost};
        if (sum.noise >= noise && spent + sum.cost < least_cost) {
          least_cost = spent + sum.cost;
          best = taken;
          best[layer] = step + 1;
        }
        if (sum.noise * next.cost > next.noise * sum.cost) {
          next = sum;
          place = {layer, step + 1};
        }
      }
    }
    if (next.noise == 0) break;
    taken[place.first] = place.second;
    noise -= next.noise;
    spent += next.cost;
  }
  return best.empty() ? taken : best;
}

}  // namespace wavefold
