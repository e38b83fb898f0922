#include "padded/fp16.h"

#include <algorithm>

#include "padded/scores.h"
#include "stream/fp16.h"

namespace wavefold {
namespace {

/// Whether the tensor is a square or a variance that only leads to a Sqrt, as in a norm that is
/// spelled out. The optimizer scales such tensors into range.
bool feeds_only_root(const OpenModel& model, TensorId id) {
  const std::vector<std::int32_t>& readers = model.links.readers[id];
  if (readers.size() != 1 || model.links.is_output[id]) return false;
  const Node& reader = model.graph.nodes[readers[0]];
  const bool passes_on =
      is_op(reader, "ReduceMean") || (is_op(reader, "Add") && model.is_steady(reader.inputs[1]));
  return is_op(reader, "Sqrt") || (passes_on && feeds_only_root(model, reader.outputs[0]));
}

}  // namespace

Marks nodes_within_fp16(const OpenModel& model, const std::vector<Observation>& samples,
                        const std::function<double(const Length&)>& growth) {
  const Graph& graph = model.graph;
  Marks is_large(graph.tensors.size());
  for (TensorId id = 0; id < std::ssize(is_large); ++id) {
    double peak = peak_of(graph.tensors[id], samples);
    const std::int32_t from = model.links.producer[id];
    if (from >= 0 && is_op(graph.nodes[from], "ReduceSum")) {
      const TensorId summed = graph.nodes[from].inputs[0];
      const Shape open = model.lengths.open_axes(summed);
      if (open.size() > model.lengths.open_axes(id).size())
        peak *= std::max(growth(model.size(summed, open.back())), 1.0);
    }
    // Attention scores that really overflow do so in the product that computes them. A large value
    // between that product and the Softmax comes from a mask, and is harmless.
    const bool is_product = from >= 0 && macs(graph, graph.nodes[from]) > 0;
    is_large[id] = peak > kLargestFp16 && (is_product || !feeds_only_softmax(model, id)) &&
                   !feeds_only_root(model, id);
  }
  Marks within;
  for (const Node& node : graph.nodes)
    within.push_back(!any_marked(node.outputs, is_large) && !any_marked(reads_of(node), is_large));
  return within;
}

}  // namespace wavefold
