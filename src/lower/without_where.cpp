#include "lower/without_where.h"

#include <algorithm>
#include <utility>

#include "graph/builder.h"
#include "graph/ops.h"

namespace wavefold {
namespace {

TensorId times_mask(Builder& builder, TensorId x, const Tensor& mask, bool inverts,
                    const Shape& shape) {
  const Bytes bytes = mask.data();
  std::vector<float> factors;
  for (const std::byte bit : bytes.view) factors.push_back((bit != std::byte{}) != inverts ? 1 : 0);
  const TensorId factor =
      builder.constant(float_weights(std::move(factors), *mask.shape), builder.type(x));
  Shape product = *mask.shape;
  if (builder.shape(x).size() == shape.size())
    std::ranges::transform(product, builder.shape(x), product.begin(), std::ranges::max);
  return builder.compute({.op = "Mul", .inputs = {x, factor}}, product);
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
  const std::vector<Node> nodes = std::exchange(graph.nodes, {});
  Builder builder(graph, marked_names(graph));
  for (const Node& node : nodes) {
    if (node.op != "Where" || node.origin >= 0 || !graph.tensors[node.inputs[0]].data ||
        builder.quantization(node.inputs[1])) {
      graph.nodes.push_back(node);
      continue;
    }
    builder.set_layer(node.layer);
    const Tensor mask = graph.tensors[node.inputs[0]];
    const Shape shape = builder.shape(node.outputs[0]);
    const TensorId fill = node.inputs[2];
    const TensorId kept = times_mask(builder, node.inputs[1], mask, false, shape);
    Node last{.op = "Identity",
              .name = node.name,
              .layer = node.layer,
              .inputs = {kept},
              .outputs = node.outputs};
    if (!builder.is_plain_constant(fill) || builder.values(fill) != std::vector{0.0F}) {
      last.op = "Add";
      last.inputs.push_back(times_mask(builder, fill, mask, true, shape));
    }
    graph.nodes.push_back(std::move(last));
  }
}

}  // namespace wavefold
