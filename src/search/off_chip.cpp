#include "search/off_chip.h"

#include <algorithm>

#include "graph/graph.h"

namespace wavefold {
namespace {

template <typename Test>
bool has_tensor(const Graph& graph, const Node& node, Test is_so) {
  const auto test = [&](TensorId id) { return id != kNoTensor && is_so(graph.tensors[id]); };
  return std::ranges::any_of(node.inputs, test) || std::ranges::any_of(node.outputs, test);
}

}  // namespace

bool uses_float64(const Graph& graph, const Node& node) {
  return !is_constant(graph, node) && has_tensor(graph, node, [](const Tensor& tensor) {
    return tensor.type == ElementType::Float64;
  });
}

std::string why_off_chip(const Graph& graph, const Node& node) {
  const std::string cut =
      "cut the model there with --inputs or --outputs, and compute the rest in your app";
  if (uses_float64(graph, node))
    return "the NPU has no float64; export the layer in float32, or " + cut;
  if (is_op(node, "If"))
    return "the NPU has no If; pin the input that picks the branch, with --value";
  if (is_op(node, "Loop") || is_op(node, "Scan"))
    return "the NPU has no loops; export the model with the loop unrolled";
  if (has_tensor(graph, node, [](const Tensor& tensor) { return !tensor.shape; }))
    return "a shape depends on the data, and the NPU needs fixed ones; " + cut;
  if (has_tensor(graph, node,
                 [](const Tensor& tensor) { return std::ssize(*tensor.shape) > kHighestRank; }))
    return "the NPU takes at most 5 axes; merge some of them in the model";
  return "QNN does not take this form of " + node.op + "; replace the layer, or " + cut;
}

}  // namespace wavefold
