// Which nodes of a padded part would leave fp16's range.
#pragma once

#include "graph/marks.h"
#include "lengths/open_model.h"

namespace wavefold {

/// The nodes whose inputs and outputs stay within fp16's range on the samples. `growth` returns how
/// many times longer than in the samples a size may get, since a sum over an axis grows with the
/// axis.
Marks nodes_within_fp16(const OpenModel& model, const std::vector<Observation>& samples,
                        const std::function<double(const Length&)>& growth);

}  // namespace wavefold
