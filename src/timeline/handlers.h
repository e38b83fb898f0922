// How each family of ops becomes steps. A handler either takes the node in or says why not.
//
// When one is called, the node's first input and every output are present, have fixed shapes and,
// except around Q and DQ, share a float type. `axes` are those of the first input, or for an op
// that broadcasts, of the output.
#pragma once

#include "graph/operands.h"
#include "timeline/tracer.h"

namespace wavefold {

using Handler = Refused (*)(Tracer& tracer, const Node& node, Axes axes);

inline constexpr const char* kShapesDisagree = "its shapes and attributes do not agree";

// read_sliding.cpp
/// Refuses an fp16 op that would become a convolution with weights of 1 / `denominator`, if fp16
/// cannot hold them exactly.
Refused refuse_fractions(const Tracer& tracer, const Node& node, Index denominator);
/// The node as a step, or why it cannot be one.
std::variant<Convolve, std::string> convolution_of(const Tracer& tracer, const Node& node,
                                                   Axes axes);
Refused read_conv(Tracer& tracer, const Node& node, Axes axes);
Refused read_matmul(Tracer& tracer, const Node& node, Axes axes);
Refused read_pool(Tracer& tracer, const Node& node, Axes axes);

// read_resize.cpp
Refused read_resize(Tracer& tracer, const Node& node, Axes axes);

// read_elementwise.cpp
Refused read_elementwise(Tracer& tracer, const Node& node, Axes axes);
Refused read_where(Tracer& tracer, const Node& node, Axes axes);
Refused read_quantize(Tracer& tracer, const Node& node);

// read_movement.cpp
Refused read_reshape(Tracer& tracer, const Node& node, Axes axes);
Refused read_transpose(Tracer& tracer, const Node& node, Axes axes);
Refused read_slice(Tracer& tracer, const Node& node, Axes axes);
Refused read_split(Tracer& tracer, const Node& node, Axes axes);
Refused read_concat(Tracer& tracer, const Node& node, Axes axes);
Refused read_pad(Tracer& tracer, const Node& node, Axes axes);

// read_recurrent.cpp
Refused read_recurrent(Tracer& tracer, const Node& node, Axes axes);

// read_shuffle.cpp
/// Reads a pixel shuffle, or a convolution that is dilated by moving time into the batch, starting
/// at the pattern's first Reshape.
bool read_shuffle(Tracer& tracer, const Node& reshape, Axes axes);
/// The axes of the Reshape's input, if it starts such a convolution.
std::optional<Axes> axes_ahead_of_dealt_conv(const Tracer& tracer, const Node& reshape);

// read_norm.cpp
Refused read_batch_norm(Tracer& tracer, const Node& node, Axes axes);
Refused read_instance_norm(Tracer& tracer, const Node& node, Axes axes);
Refused read_group_norm(Tracer& tracer, const Node& node, Axes axes);
Refused read_across_channels(Tracer& tracer, const Node& node, Axes axes);
Refused read_reduce(Tracer& tracer, const Node& node, Axes axes);
/// Reshape, InstanceNormalization, Reshape, as PyTorch exports a group norm.
bool read_reshaped_group_norm(Tracer& tracer, const Node& reshape, Axes axes);

/// The value of a constant with one element.
std::optional<float> scalar_of(const Tracer& tracer, TensorId id);

}  // namespace wavefold
