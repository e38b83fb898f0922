// How the window of a convolution or a pool moves, with its padding spelled out.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// One spatial axis of a convolution or a pooling.
struct Slide {
  Index kernel = 1;
  Index stride = 1;
  Index dilation = 1;
  Index pad_before = 0;
  Index pad_after = 0;
  std::optional<Index> slack = 0;

  [[nodiscard]] Index extent() const { return ((kernel - 1) * dilation) + 1; }
};

/// The slide along `axis`, with auto_pad and output_shape resolved and the output's size checked.
/// `axis` counts the batch and the channels too.
std::optional<Slide> slide_along(const Graph& graph, const Node& node, const Shape& kernel,
                                 Index axis);

/// The slide along each spatial axis. None unless the node's input and output have one or two
/// spatial axes.
std::optional<std::vector<Slide>> slides_of(const Graph& graph, const Node& node);

}  // namespace wavefold
