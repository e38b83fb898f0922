#include "graph/idioms.h"

#include <algorithm>

namespace wavefold {
namespace {

/// Whether it is a constant whose every byte is zero, or else whether none is.
bool is_all(const Tensor& tensor, bool zero) {
  if (!tensor.data) return false;
  const Bytes bytes = tensor.data();
  return std::ranges::all_of(bytes.view, [&](std::byte b) { return (b == std::byte{0}) == zero; });
}

}  // namespace

std::optional<Average> as_padded_average(const Graph& graph, const Node& node) {
  if (!is_op(node, "AveragePool") || input_at(node, 0) == kNoTensor || node.outputs.size() != 1 ||
      node.outputs[0] == kNoTensor) {
    return std::nullopt;
  }
  const auto& input = graph.tensors[node.inputs[0]].shape;
  const auto& output = graph.tensors[node.outputs[0]].shape;
  const auto kernel = attribute<Shape>(node, "kernel_shape", {});
  if (!input || !output || kernel.empty() || kernel.size() > 2 ||
      input->size() != kernel.size() + 2 || output->size() != input->size()) {
    return std::nullopt;
  }
  const Index axis = kernel.size() == 2 && (*input)[2] == 1 ? 1 : 0;
  const Index length = (*input)[axis + 2];
  const Slides slides(node, std::ssize(kernel));
  const bool is_1d = kernel.size() == 1 ||
                     (kernel[1 - axis] == 1 && (*input)[3 - axis] == 1 && (*output)[3 - axis] == 1);
  if (!is_1d || kernel[axis] < 2 || kernel[axis] > length || slides.dilation(axis) > 1)
    return std::nullopt;
  Average pool{
      axis, kernel[axis], slides.stride(axis), slides.pad_before(axis), slides.pad_after(axis), 0};
  const Index excess = (((*output)[axis + 2] - 1) * pool.stride) + pool.kernel - length;
  if (const auto mode = attribute<std::string>(node, "auto_pad", ""); mode.starts_with("SAME")) {
    if (excess < 0) return std::nullopt;
    pool.before = mode == "SAME_UPPER" ? excess / 2 : excess - (excess / 2);
    pool.after = excess - pool.before;
  }
  pool.overhang = excess - pool.before;
  const bool has_empty_window = std::max(pool.before, pool.overhang) >= pool.kernel;
  const bool pads = pool.before > 0 || pool.overhang > 0;
  if (!pads || has_empty_window || pool.overhang <= -pool.stride) return std::nullopt;
  return pool;
}

TensorId passed_on(const Graph& graph, const Node& node) {
  if (!node.domain.empty() || node.outputs.size() != 1 || node.outputs[0] == kNoTensor ||
      input_at(node, 0) == kNoTensor || input_at(node, 1) == kNoTensor ||
      is_constant(graph, node)) {
    return kNoTensor;
  }
  const auto operand = [&](std::size_t position) -> const Tensor& {
    return graph.tensors[node.inputs[position]];
  };
  TensorId input = kNoTensor;
  if (node.op == "Expand" || node.op == "Tile" || (node.op == "Pad" && is_all(operand(1), true)))
    input = node.inputs[0];
  if (node.op == "Where" && is_all(operand(0), false)) input = node.inputs[1];
  if (node.op == "Where" && is_all(operand(0), true)) input = input_at(node, 2);
  const auto& shape = graph.tensors[node.outputs[0]].shape;
  return input != kNoTensor && shape && graph.tensors[input].shape == shape ? input : kNoTensor;
}

}  // namespace wavefold
