// Respellings of ops that the compiler would miscompute as they are. See htp/faults.cpp.
#include "htp/remedies.h"
#include "respell/rows.h"

namespace wavefold {

std::vector<Group> find_broadcasts_ahead_of_norms(const Speller& speller) {
  const Graph& graph = speller.source;
  const Producer producer = producer_in(graph, speller.links);
  std::set<Group> groups;
  for (const Node& node : graph.nodes) {
    for (const Node* found : broadcasts_ahead_of_norm(graph, producer, node)) {
      if (speller.may_change(*found))
        groups.insert({static_cast<std::int32_t>(found - graph.nodes.data())});
    }
  }
  return {groups.begin(), groups.end()};
}

bool write_with_repeated_operand(Speller& speller) {
  const Shape result = speller.output_shape();
  const Index axis = std::ssize(result) - 3;
  std::vector<TensorId> operands = speller.node().inputs;
  for (TensorId& id : operands) {
    Shape shape = speller.shape(id);
    if (!repeats_a_plane(shape, result)) continue;
    shape.insert(shape.begin(), result.size() - shape.size(), 1);
    // The compiler can crash on an Expand here.
    id = speller.concat(std::vector(result[axis], speller.reshape(id, shape)), axis);
  }
  return speller.give(speller.apply_like(speller.node(), operands, result));
}

bool write_with_copied_tanh(Speller& speller) {
  Node product{.op = "Mul", .inputs = speller.node().inputs};
  const auto spoiled =
      spoiled_tanh_factors(speller.source, producer_in(speller.source, speller.links), product);
  if (spoiled.empty()) return false;
  copy_inputs(speller, product, spoiled);
  return speller.give(speller.compute(std::move(product), speller.output_shape()));
}

}  // namespace wavefold
