// Group norms on [N, C, H, W] with no tail.
#pragma once

#include "graph/builder.h"

namespace wavefold {

/// Reshapes each group into one channel, whose rows are those of all the group's channels.
TensorId by_group(Builder& builder, TensorId x, Index groups);

/// Whether to use group_norm(). An instance norm on by_group() always works, but leaves most of
/// each tile empty and is up to 20 times slower.
bool has_fast_group_norm(const Builder& builder, TensorId x, Index groups, float epsilon,
                         bool may_use_op);

/// A float32 group norm with a gain and a bias for each group. On the emulator it loses 1 to 5 dB
/// of a signal-to-noise ratio of 67 dB.
TensorId group_norm(Builder& builder, TensorId x, const std::vector<float>& gains,
                    const std::vector<float>& biases, float epsilon, bool may_use_op);

}  // namespace wavefold
