#include "graph/idioms.h"

#include <algorithm>

#include "graph/slide.h"

namespace wavefold {
namespace {

/// Whether the tensor is a constant whose bytes are all zero (if `zero`) or all nonzero (if not).
bool is_all(const Tensor& tensor, bool zero) {
  if (!tensor.data) return false;
  const Bytes bytes = tensor.data();
  return std::ranges::all_of(bytes.view, [&](std::byte b) { return (b == std::byte{0}) == zero; });
}

}  // namespace

bool is_padded_average(const Graph& graph, const Node& node) {
  const auto slides = is_op(node, "AveragePool") ? slides_of(graph, node) : std::nullopt;
  return slides && std::ranges::any_of(*slides, [](const Slide& slide) {
           return slide.pad_before > 0 || slide.pad_after > 0 || slide.slack.value_or(-1) < 0;
         });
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
