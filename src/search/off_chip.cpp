#include "search/off_chip.h"

#include <algorithm>
#include <set>

#include "graph/graph.h"

namespace wavefold {
namespace {

std::string cause_and_remedy(const Graph& graph, const Node& node) {
  std::vector<TensorId> tensors = reads_of(node);
  std::ranges::remove_copy(node.outputs, std::back_inserter(tensors), kNoTensor);
  const auto has = [&](auto is_so) { return std::ranges::any_of(tensors, [&](TensorId id) { return is_so(graph.tensors[id]); }); };
  const std::string cut = "cut the model beside it, with --inputs or --outputs, and compute it in your app";
  if (has([](const Tensor& tensor) { return tensor.type == ElementType::Float64; }))
    return "the NPU has no float64; export it in float32, or " + cut;
  if (is_op(node, "If")) return "the NPU has no If; pin the input that picks the branch, with --value";
  if (is_op(node, "Loop") || is_op(node, "Scan")) return "the NPU has no loops; export it with the loop unrolled";
  if (has([](const Tensor& tensor) { return !tensor.shape; }))
    return "a shape depends on the data, and the NPU needs fixed ones; " + cut;
  constexpr std::size_t kHighestRank = 5;
  if (has([](const Tensor& tensor) { return tensor.shape->size() > kHighestRank; }))
    return "the NPU takes at most 5 axes; merge some of them in the model";
  return "the QNN provider does not take this " + node.op + "; `wavefold explain` gives its reason. Replace it, or " + cut;
}

}  // namespace

std::vector<Refusal> why_off_chip(const Graph& graph, const std::vector<std::string>& nodes) {
  std::set<std::string> names(nodes.begin(), nodes.end());
  std::vector<Refusal> refusals;
  for (const Node& node : graph.nodes) {
    if (names.erase(node.name) > 0)
      refusals.push_back({node.layer, "it runs on the CPU, since " + cause_and_remedy(graph, node)});
  }
  return refusals;
}

}  // namespace wavefold
