// The exact rewrites of single ops. Each is a row of the table in respell.cpp.
#pragma once

#include "graph/builder.h"

namespace wavefold {

/// Appends other nodes for `node`, the last of which gives its output. If the node is not of the
/// form that the row needs, it writes nothing and gives false.
using Rewrite = bool (*)(Builder& builder, const Node& node);

bool write_average_as_convolution(Builder& builder, const Node& node);
bool write_qlinear_conv_as_qdq(Builder& builder, const Node& node);

}  // namespace wavefold
