// Other ways to write the float ops whose quantized form the chip gets wrong, or does not have.
#pragma once

#include "graph/builder.h"
#include "quantize/roles.h"

namespace wavefold {

/// Writes all but the last op of the node's safe form, and returns the last op without its outputs.
/// Returns nothing if the node is safe as it is.
std::optional<Node> safe_form(const Roles& roles, Builder& builder, const Node& node);

}  // namespace wavefold
