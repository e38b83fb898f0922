// What is known of a model's lengths, as text, for debugging.
#pragma once

#include "lengths/lengths.h"

namespace wavefold {

/// A line for each tensor whose shape varies. A size is shown by its values at a few lengths.
std::string to_string(const Graph& graph, const Lengths& lengths);

}  // namespace wavefold
