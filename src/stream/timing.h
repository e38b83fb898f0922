// The length of each signal of a region, as a function of the input's length.
#pragma once

#include "lengths/law.h"
#include "timeline/region.h"

namespace wavefold {

/// The sample of the clock that must exist for the signal to have one at `position`.
Index deciding_sample(const Law& law, Index position);

struct Timing {
  SignalId clock = -1;  ///< The entry with the highest rate.
  Index hop = 1;        ///< In the clock's samples.
  /// If set, the laws hold only where the clock's length % hop equals this value.
  std::optional<Index> remainder;
  Index shortest = 1;  ///< The shortest clock for which the laws hold.
  std::vector<Index> per_hop;
  std::vector<Law> laws;
};

/// None if the region's branches change the rate by different factors. With `whole_hops`, or where
/// the model pads by its length, the laws are for lengths that differ by whole hops.
std::optional<Timing> find_timing(const Region& region, bool whole_hops = false);

/// The samples that a step pads after its input's end.
Index padding_after(const Region& region, const Step& retime);

}  // namespace wavefold
