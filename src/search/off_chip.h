// Says why a layer cannot run on the NPU, and what the user can do about it.
#pragma once

#include "wavefold/wavefold.h"

namespace wavefold {

bool uses_float64(const Graph& graph, const Node& node);

std::string why_off_chip(const Graph& graph, const Node& node);

}  // namespace wavefold
