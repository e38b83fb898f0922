#include "package/roundings.h"

#include "graph/operands.h"

namespace wavefold {
namespace {

constexpr double kMostMovedShare = 0.02;

bool holds_floats(const Graph& graph, TensorId id) {
  return id != kNoTensor && is_float(graph.tensors[id].type);
}

bool rounds(const Graph& graph, const Node& node) {
  const bool truncates = is_op(node, "Cast") && !holds_floats(graph, node.outputs[0]) &&
                         graph.tensors[node.outputs[0]].type != ElementType::Float64;
  return holds_floats(graph, input_at(node, 0)) &&
         (truncates || is_one_of(node, {"ArgMax", "ArgMin", "Ceil", "Floor", "Round", "TopK"}));
}

/// Whether the node is a running sum whose error can grow without bound. A sum over a few channels
/// has a bounded error. A Mod wraps a phase, and counts as a running sum.
bool accumulates(const OpenModel& model, const Node& node) {
  constexpr Index kMostBoundedTerms = 64;
  if (!holds_floats(model.graph, input_at(node, 0))) return false;
  if (!is_op(node, "CumSum")) return is_op(node, "Mod");
  const auto axis = integers_operand(model.graph, node, 1, "", {});
  const auto& shape = model.graph.tensors[node.inputs[0]].shape;
  if (!axis || axis->size() != 1 || !shape) return true;
  const Length terms = model.size(node.inputs[0], positive_axis(axis->front(), std::ssize(*shape)));
  return terms.constant().value_or(kEndless) > kMostBoundedTerms;
}

}  // namespace

Magnifiers::Magnifiers(const OpenModel& model) : roundings(model.graph.nodes.size()) {
  const Graph& graph = model.graph;
  Marks multiplied(graph.tensors.size());
  for (const Node& node : graph.nodes) {
    if (macs(graph, node) > 0) mark(reads_of(node), multiplied);
  }
  const Marks leads_on = reached(graph, multiplied, false);
  Marks rounded(graph.tensors.size());
  Marks summed(graph.tensors.size());
  for (std::size_t index = 0; index < leads_on.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (!leads_on[index] || model.follows_from_lengths(node)) continue;
    roundings[index] = rounds(graph, node);
    if (roundings[index]) mark(node.outputs, rounded);
    if (accumulates(model, node)) mark(node.outputs, summed);
  }
  ahead_of_roundings = reached(graph, rounded, false);
  ahead_of_sums = reached(graph, summed, false, [&](const Node& node) {
    return rounds(graph, node) || !holds_floats(graph, node.outputs[0]) ||
           node.op.starts_with("Random");
  });
}

std::vector<TensorId> Magnifiers::rounded_after(const Graph& graph,
                                                const std::vector<TensorId>& tensors) const {
  const auto stops = [&](const Node& node) { return rounds(graph, node) || is_op(node, "Shape"); };
  const Marks after = reached(graph, tensors_of(graph, tensors), true, stops);
  std::vector<TensorId> outputs;
  for (std::size_t index = 0; index < after.size(); ++index) {
    if (after[index] && roundings[index]) outputs.push_back(graph.nodes[index].outputs.back());
  }
  return outputs;
}

bool is_harmless(const Movement& movement) {
  return movement.values > 0 && movement.farthest <= 1 &&
         static_cast<double>(movement.moved) <=
             kMostMovedShare * static_cast<double>(movement.values);
}

}  // namespace wavefold
