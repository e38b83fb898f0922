// The regions that the options and the chip allow.
#pragma once

#include "timeline/find_regions.h"

namespace wavefold {

Timeline regions_for(const Graph& graph, const Options& options, Precision precision);

/// A line for each region and each refusal, for debugging.
std::string to_string(const Graph& graph, const Timeline& timeline);

}  // namespace wavefold
