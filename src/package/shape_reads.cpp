#include "package/shape_reads.h"

#include <utility>

#include "graph/builder.h"
#include "lengths/rules.h"

namespace wavefold {
namespace {

/// Writes the ops that compute `size` from an input's shape, as a tensor of one element.
TensorId computed_size(Builder& builder, const OpenModel& model, const Length& size) {
  if (!size.varies()) return builder.integers({size.at(0)});
  const Symbol& symbol = model.lengths.symbols[size.symbol()];
  const auto [input, axis] = symbol.origin;
  const TensorId shape = builder.shape_of(input);
  TensorId count = builder.slice(shape, 0, axis, axis + 1);
  const auto apply = [&](const char* op, Index number, Index idle) {
    if (number == idle) return;
    count = builder.compute({.op = op, .inputs = {count, builder.integers({number})}}, {1});
  };
  // Only the first step divides, and it adds nothing negative, so Div rounds down.
  const Law law = law_at_every_length(size, symbol.least).value();
  for (const LawStep& step : law) {
    apply("Add", step.add, 0);
    apply("Div", step.divide, 1);
    apply("Mul", step.multiply, 1);
  }
  return count;
}

}  // namespace

Graph with_shapes_from_inputs(const OpenModel& model, const Marks& marked) {
  Graph graph = model.graph;
  Builder builder(graph, marked_names(graph));
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (marked[node.origin]) {
      builder.set_layer(node.layer);
      std::vector<TensorId> sizes;
      for (const Length& size : sizes_in_shape_op(node, *model.lengths.facts[node.inputs[0]].sizes))
        sizes.push_back(computed_size(builder, model, size));
      node = {.op = "Concat",
              .name = node.name,
              .layer = node.layer,
              .inputs = sizes,
              .outputs = node.outputs,
              .attributes = {{"axis", Index{0}}}};
    }
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

}  // namespace wavefold
