// Says why a layer stays on the CPU, and what its owner can do.
#pragma once

#include "wavefold/wavefold.h"

namespace wavefold {

/// For those of the named nodes that are in the graph.
std::vector<Refusal> why_off_chip(const Graph& graph, const std::vector<std::string>& nodes);

}  // namespace wavefold
