#include "package/order.h"

#include <algorithm>

namespace wavefold {
namespace {

std::vector<TensorId> reads_of_part(const OpenModel& model, const NpuPart& part) {
  if (const auto* padded = std::get_if<PaddedPart>(&part)) {
    std::vector<TensorId> reads = padded->inputs;
    // The runtime reads the length from the tensor that the symbol stands for.
    if (padded->range.symbol() != kNoSymbol)
      reads.push_back(model.lengths.symbols[padded->range.symbol()].origin.first);
    return reads;
  }
  const auto& network = std::get<Network>(part);
  std::vector<TensorId> reads = network.beside.inputs;
  for (const Terminal& input : network.inputs) reads.push_back(input.tensor);
  return reads;
}

/// Marks the Shape nodes after a padded part whose result can be computed from an input's shape
/// instead. PartFinder relies on the CPU computing them that way.
Marks shapes_from_inputs(const OpenModel& model, const std::vector<NpuPart>& parts) {
  const Graph& graph = model.graph;
  Marks written(graph.tensors.size());
  for (const NpuPart& part : parts) {
    if (!std::holds_alternative<PaddedPart>(part)) continue;
    for (const std::int32_t node : nodes_of(part)) mark(graph.nodes[node].outputs, written);
  }
  Marks nodes(graph.nodes.size());
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (!any_marked(reads_of(node), written)) continue;
    nodes[index] = model.input_behind(node) != kNoTensor;
    if (!nodes[index]) mark(node.outputs, written);
  }
  return nodes;
}

std::vector<TensorId> reads_on_cpu(const OpenModel& model, const Order& order, std::int32_t index) {
  const Node& node = model.graph.nodes[index];
  return order.measures_input[index] ? std::vector{model.input_behind(node)} : reads_of(node);
}

/// Whether the part outputs the tensor. A padded part adds the tensor to its outputs if it can.
bool gives(const OpenModel& model, NpuPart& part, TensorId id) {
  if (std::ranges::count(outputs_of(part), id) > 0) return true;
  auto* padded = std::get_if<PaddedPart>(&part);
  if (padded == nullptr || !padded->can_give(model, id)) return false;
  padded->outputs.push_back(id);
  return true;
}

/// Fills in each CPU part's inputs and outputs. A tensor that is computed from weights alone is not
/// passed between parts, since each part computes it again.
void name_edges(const OpenModel& model, const std::vector<std::vector<TensorId>>& wanted,
                Order& order) {
  std::vector<CpuNodes>& parts = order.cpu_parts;
  const Graph& graph = model.graph;
  Marks is_read_later(graph.tensors.size());
  for (Index index = std::ssize(parts) - 1; index >= 0; --index) {
    CpuNodes& part = parts[index];
    mark(wanted[index], is_read_later);
    std::set<TensorId> reads;
    std::set<TensorId> writes;
    for (const std::int32_t node : part.nodes) {
      for (const TensorId id : reads_on_cpu(model, order, node)) reads.insert(id);
      writes.insert(graph.nodes[node].outputs.begin(), graph.nodes[node].outputs.end());
    }
    for (const TensorId id : writes) {
      if (id != kNoTensor && is_read_later[id]) part.outputs.push_back(id);
    }
    for (const TensorId id : reads) {
      if (writes.contains(id) || model.is_static[id]) continue;
      part.inputs.push_back(id);
      is_read_later[id] = true;
    }
  }
}

}  // namespace

const Group& nodes_of(const NpuPart& part) {
  const auto* padded = std::get_if<PaddedPart>(&part);
  return padded != nullptr ? padded->nodes : std::get<Network>(part).region.nodes;
}

std::vector<TensorId> outputs_of(const NpuPart& part) {
  if (const auto* padded = std::get_if<PaddedPart>(&part)) return padded->outputs;
  std::vector<TensorId> outputs;
  for (const Terminal& output : std::get<Network>(part).outputs) outputs.push_back(output.tensor);
  return outputs;
}

std::variant<Order, TensorId> in_order(const OpenModel& model, std::vector<NpuPart> parts) {
  const Graph& graph = model.graph;
  std::vector<Index> owner(graph.tensors.size(), -1);
  for (Index part = 0; part < std::ssize(parts); ++part) {
    std::vector<TensorId> written = outputs_of(parts[part]);
    for (const std::int32_t node : nodes_of(parts[part]))
      std::ranges::copy(graph.nodes[node].outputs, std::back_inserter(written));
    std::erase(written, kNoTensor);
    for (const TensorId id : written) owner[id] = part;
  }
  Marks is_ready = tensors_of(graph, graph.inputs);
  Order order{.cpu_parts = {{}}, .measures_input = shapes_from_inputs(model, parts)};
  std::vector<Index> sequence;
  std::vector<std::vector<TensorId>> wanted;
  // Each tensor is visited twice: first to request its inputs, and again once they are ready.
  std::vector<std::pair<TensorId, bool>> open;
  open.reserve(graph.outputs.size());
  for (const TensorId id : graph.outputs) open.emplace_back(id, false);
  Index most_open = std::ssize(open);
  for (const Node& node : graph.nodes) most_open += 2 * std::ssize(reads_of(node)) + 2;
  while (!open.empty()) {
    const auto [id, has_inputs] = open.back();
    open.pop_back();
    const Index part = owner[id];
    const std::int32_t node = model.links.producer[id];
    if (is_ready[id] || node < 0) continue;
    if (part >= 0 && !gives(model, parts[part], id)) return id;
    if (std::ranges::count(sequence, part) > 0) continue;
    const auto reads =
        part < 0 ? reads_on_cpu(model, order, node) : reads_of_part(model, parts[part]);
    if (std::ssize(open) > most_open) throw std::logic_error("the parts of a package form a cycle");
    if (!has_inputs) {
      open.emplace_back(id, true);
      for (const TensorId read : reads) open.emplace_back(read, false);
    } else if (part < 0) {
      order.cpu_parts.back().nodes.push_back(node);
      mark(graph.nodes[node].outputs, is_ready);
    } else {
      sequence.push_back(part);
      wanted.push_back(reads);
      order.cpu_parts.emplace_back();
    }
  }
  wanted.push_back(graph.outputs);
  name_edges(model, wanted, order);
  for (const Index part : sequence) order.npu_parts.push_back(std::move(parts[part]));
  return order;
}

}  // namespace wavefold
