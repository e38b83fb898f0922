#include "quantize/scores.h"

#include <cmath>

namespace wavefold {
namespace {

/// Whether the op gives the same result for any input that is far below the others.
bool ignores_low_values(const Node& node) {
  return is_one_of(node, {"Exp", "ReduceMax", "Softmax"});
}

/// The gain of a tensor that has these two uses. A mask must hide in both.
float weaker_of(float first, float second) {
  if (first * second <= 0) return 0;
  return std::abs(first) < std::abs(second) ? first : second;
}

}  // namespace

float gain_through(const Roles& roles, const Node& node, std::size_t position) {
  if (is_one_of(node, {"Add", "Concat", "Max", "Min"})) return 1;
  if (is_op(node, "Where")) return position > 0 ? 1 : 0;
  if (is_op(node, "Sub")) return position > 0 ? -1 : 1;
  if (is_op(node, "Neg")) return -1;
  if (is_op(node, "Mul") && position < 2) {
    // A huge factor makes the mask, so the other operand is only a switch.
    const float factor = roles.scalar(input_at(node, 1 - position));
    return std::abs(factor) > kHides ? 0 : factor;
  }
  if (position > 0) return 0;
  if (const float divisor = is_op(node, "Div") ? roles.scalar(input_at(node, 1)) : 0; divisor != 0)
    return 1 / divisor;
  return is_one_of(node, {"Cast", "Clip", "Expand", "Flatten", "Gather", "Identity", "Reshape",
                          "Slice", "Squeeze", "Tile", "Transpose", "Unsqueeze"})
             ? 1
             : 0;
}

Scores::Scores(const Roles& roles)
    : gains(roles.graph.tensors.size()), is_last(gains.size(), true), is_near(gains.size()) {
  std::vector<bool> is_used = roles.links.is_output;
  const auto note_use = [&](TensorId id, float gain) {
    gains[id] = is_used[id] ? weaker_of(gains[id], gain) : gain;
    is_used[id] = true;
  };
  for (Index index = std::ssize(roles.graph.nodes) - 1; index >= 0; --index) {
    const Node& node = roles.graph.nodes[index];
    if (is_constant(roles.graph, node)) continue;
    for (const TensorId id : node.captures) note_use(id, 0);
    const TensorId output = node.outputs[0];
    const bool is_end = ignores_low_values(node);
    const bool goes_on = roles.is_real(output) && macs(roles.graph, node) == 0;
    for (std::size_t position = 0; position < node.inputs.size(); ++position) {
      const TensorId id = node.inputs[position];
      if (!roles.is_real(id)) continue;
      const float own = goes_on ? gain_through(roles, node, position) * gains[output] : 0;
      note_use(id, is_end ? 1 : std::isfinite(own) ? own : 0);
      const bool is_moved = goes_on && roles.of_node[index] == Role::Moves && is_last[output];
      is_last[id] = is_last[id] && (is_end || is_moved);
      is_near[id] =
          is_near[id] || is_one_of(node, {"LogSoftmax", "Softmax"}) || (goes_on && is_near[output]);
    }
  }
}

}  // namespace wavefold
