// Chooses the windows that cover a signal at the least cost.
#pragma once

#include "wavefold/runtime.h"

namespace wavefold::runtime {

/// A piece that the cover may use as a window. Sizes and positions are in hops.
struct Candidate {
  Index hops = 1;
  double cost = 1;
  Index earliest = 0;  ///< The window may start at any hop from `earliest` to `latest`.
  Index latest = 0;
};

/// `count` windows of one candidate, end to end from `hop`.
struct Windows {
  std::size_t candidate = 0;
  Index hop = 0;
  Index count = 1;
};

/// Covers the hops from `done` up to `total`, in order. The first candidate must be able to run
/// anywhere. Time and memory do not grow with `total`.
std::vector<Windows> cheapest_cover(std::vector<Candidate> candidates, Index done, Index total);

}  // namespace wavefold::runtime
