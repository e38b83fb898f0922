// A stage is the part of a region at one sample rate. Its signals share a layout.
#pragma once

#include "timeline/region.h"

namespace wavefold {

struct Stage {
  Index length = 1;  ///< The samples that its layout must hold.
  /// The samples that the layout must hold so that no step needs a wider copy.
  Index frame_length = 1;
  Index channels = 1;  ///< The channels of the stage's widest signal.
  Index batch = 1;
  SignalId first_signal = 0;
  bool is_chunked = false;
  std::vector<Index> steps;  ///< The steps that run in the stage's layout.
};

struct Stages {
  std::vector<Stage> all;  ///< In the order in which they start.
  std::vector<Index> of_signal;
  std::vector<Index> of_step;
};

/// The samples, at the lower of its two rates, that a step's input and output take up.
Index frame_length(const Region& region, const Step& step);

Stages find_stages(const Region& region);

}  // namespace wavefold
