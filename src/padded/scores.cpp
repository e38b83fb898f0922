#include "padded/scores.h"

#include <cmath>
#include <utility>

#include "graph/operands.h"
#include "graph/weights.h"

namespace wavefold {
namespace {

void note_constants(const Tensor& tensor, Hiding& hiding) {
  if (!is_float(tensor.type)) return;
  for (const float value : to_floats({.type = tensor.type, .data = tensor.data})) {
    if (std::abs(value) < -kLowestScore / 2) continue;
    (std::isinf(value)                    ? hiding.has_infinity
     : std::abs(value) >= kSwallowsScores ? hiding.has_huge
                                          : hiding.has_other) = true;
  }
}

}  // namespace

Hiding hiding_in(const OpenModel& model, const Graph& padded, TensorId scores) {
  Hiding hiding;
  bool reads_input = false;
  std::set<TensorId> seen;
  for (std::vector<TensorId> open{scores}; !open.empty();) {
    const TensorId id = open.back();
    open.pop_back();
    if (!seen.insert(id).second) continue;
    const Tensor& tensor = padded.tensors[id];
    const std::int32_t from = model.links.producer[id];
    if (tensor.data) {
      note_constants(tensor, hiding);
    } else if (from < 0) {
      reads_input |= is_float(tensor.type);
    } else if (const Node& node = model.graph.nodes[from];
               macs(model.graph, node) == 0 && !is_op(node, "Einsum")) {
      std::ranges::copy(value_inputs(node), std::back_inserter(open));
    }
  }
  hiding.has_other |= reads_input && !hiding.has_infinity && !hiding.has_huge;
  return hiding;
}

bool feeds_only_softmax(const OpenModel& model, TensorId id) {
  constexpr int kMostOpsBetween = 3;
  std::vector<TensorId> open{id};
  for (int between = 0; !open.empty(); ++between) {
    if (between > kMostOpsBetween) return false;
    for (const TensorId each : std::exchange(open, {})) {
      if (model.links.is_output[each]) return false;
      for (const std::int32_t index : model.links.readers[each]) {
        const Node& reader = model.graph.nodes[index];
        if (is_one_of(reader, {"Shape", "Softmax"})) continue;
        if (!is_one_of(reader, {"Add", "Cast", "Reshape", "Where"})) return false;
        open.push_back(reader.outputs[0]);
      }
    }
  }
  return true;
}

}  // namespace wavefold
