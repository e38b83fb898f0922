#include "lower/without_where.h"

#include <algorithm>
#include <utility>

#include "graph/builder.h"
#include "graph/ops.h"

namespace wavefold {
namespace {

/// A Pad can leave stale samples. A Where would discard them, but a product with a mask may turn
/// them into NaN. So if `pad` adds zeros, this returns a Concat of its input and zeros instead.
TensorId with_joined_zeros(Builder& builder, const Node& pad) {
  const auto pads = integers_of(builder.graph(), input_at(pad, 1));
  if (pad.op != "Pad" || pad.origin >= 0 || pad.inputs.size() != 2 || !pads ||
      attribute<std::string>(pad, "mode", "constant") != "constant") {
    return pad.outputs[0];
  }
  TensorId x = pad.inputs[0];
  const Index rank = std::ssize(*pads) / 2;
  for (Index axis = 0; axis < rank; ++axis) {
    const auto zeros = [&](Index count) {
      Shape shape = builder.shape(x);
      shape[axis] = count;
      return builder.constant(float_weights(std::vector(element_count(shape), 0.0F), shape),
                              builder.type(x));
    };
    std::vector<TensorId> pieces{x};
    if ((*pads)[axis] > 0) pieces.insert(pieces.begin(), zeros((*pads)[axis]));
    if ((*pads)[axis + rank] > 0) pieces.push_back(zeros((*pads)[axis + rank]));
    x = builder.concat(pieces, axis);
  }
  return x;
}

TensorId times_mask(Builder& builder, TensorId x, const Tensor& mask, bool inverts,
                    const Shape& shape) {
  const Bytes bytes = mask.data();
  std::vector<float> factors;
  for (const std::byte bit : bytes.view) factors.push_back((bit != std::byte{}) != inverts ? 1 : 0);
  const TensorId factor =
      builder.constant(float_weights(std::move(factors), *mask.shape), builder.type(x));
  if (builder.shape(x).size() != shape.size())
    return builder.compute({.op = "Mul", .inputs = {x, factor}}, *mask.shape);
  // A chip with no float Where also refuses a Mul in which both operands are broadcast.
  for (Index axis = 0; axis < std::ssize(shape); ++axis) {
    if (builder.size(x, axis) < (*mask.shape)[axis])
      x = builder.concat(std::vector((*mask.shape)[axis], x), axis);
  }
  return builder.compute({.op = "Mul", .inputs = {x, factor}}, builder.shape(x));
}

}  // namespace

std::vector<bool> nodes_with_poles(const Graph& graph) {
  const Links links(graph);
  std::vector<bool> found;
  for (const Node& node : graph.nodes) {
    const auto second = weights_of(graph, links, input_at(node, 1));
    const bool squares = node.op == "Pow" && second && to_floats(*second) == std::vector{2.0F};
    found.push_back((op_of(node).has(kHasPoles) && !squares) || (is_op(node, "Div") && !second));
  }
  return found;
}

void replace_where(Graph& graph) {
  const Links links(graph);
  const std::vector<Node> nodes = std::exchange(graph.nodes, {});
  Builder builder(graph, marked_names(graph));
  const auto operand = [&](TensorId id) {
    return links.producer[id] < 0 ? id : with_joined_zeros(builder, nodes[links.producer[id]]);
  };
  bool replaced_any = false;
  for (const Node& node : nodes) {
    if (node.op != "Where" || node.origin >= 0 || !graph.tensors[node.inputs[0]].data ||
        builder.quantization(node.inputs[1])) {
      graph.nodes.push_back(node);
      continue;
    }
    replaced_any = true;
    builder.set_layer(node.layer);
    const Tensor mask = graph.tensors[node.inputs[0]];
    const Shape shape = builder.shape(node.outputs[0]);
    const TensorId fill = node.inputs[2];
    const TensorId kept = times_mask(builder, operand(node.inputs[1]), mask, false, shape);
    Node last{.op = "Identity",
              .name = node.name,
              .layer = node.layer,
              .inputs = {kept},
              .outputs = node.outputs};
    if (!builder.is_plain_constant(fill) || builder.values(fill) != std::vector{0.0F}) {
      last.op = "Add";
      last.inputs.push_back(times_mask(builder, operand(fill), mask, true, shape));
    }
    graph.nodes.push_back(std::move(last));
  }
  if (replaced_any) remove_dead_nodes(graph);
}

}  // namespace wavefold
