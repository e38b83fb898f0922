#include "timeline/tracer.h"

#include <algorithm>

#include "graph/partition.h"
#include "graph/quantization.h"

namespace wavefold {

Tracer::Tracer(const Graph& source, const Links& source_links, std::vector<bool> left_alone)
    : graph(source),
      links(source_links),
      left_alone_(std::move(left_alone)),
      readings_(source.tensors.size()),
      hints_(source.tensors.size()),
      escapes_(source.tensors.size()),
      owner_(source.nodes.size(), -1),
      generations_(source.tensors.size()) {}

bool Tracer::holds_signal(TensorId id) const {
  return id != kNoTensor && readings_[id] && traced_.signals[readings_[id]->signal].length > 1;
}

std::optional<Axes> Tracer::axes_of(TensorId id) const {
  if (id == kNoTensor) return std::nullopt;
  return holds_signal(id) ? readings_[id]->axes : hints_[id];
}

std::optional<SignalId> Tracer::written_signal(TensorId id) const {
  if (!readings_[id] || generations_[id] != generation_) return std::nullopt;
  return readings_[id]->signal;
}

SignalId Tracer::read(TensorId id, Axes axes) { return read(id, axes, shape(id)); }

SignalId Tracer::read(TensorId id, Axes axes, const Shape& broadcast_shape) {
  if (holds_signal(id) && written_signal(id)) {
    if (same_signal(shape(id), readings_[id]->axes, axes)) return readings_[id]->signal;
    ++generation_;
  }
  const Tensor& tensor = graph.tensors[read_tensor(id)];
  const Index length = broadcast_shape[axes.time];
  const auto [entry, is_new] = entries_.try_emplace(
      {id, generation_, axes.channels_last() ? -length : length, broadcast_shape[0]}, -1);
  if (!is_new) return entry->second;
  entry->second = traced_.add({.batch = broadcast_shape[0],
                               .channels = broadcast_shape[axes.channel],
                               .length = length,
                               .type = tensor.type,
                               .grid = tensor.quantization,
                               .bins = axes.bins < 0 ? 1 : broadcast_shape[axes.bins]});
  traced_.entries.push_back({.signal = entry->second,
                             .tensor = id,
                             .channels_last = axes.channels_last(),
                             .layer = graph.nodes[node_].layer,
                             .bins_last = axes.bins > axes.time});
  return entry->second;
}

TensorId Tracer::read_tensor(TensorId id) {
  if (id != kNoTensor) escapes_[id] = true;
  return id;
}

SignalId Tracer::add_step(Operation operation, std::vector<SignalId> inputs, Signal output) {
  output.is_transposed = false;
  const SignalId id = traced_.add(std::move(output));
  traced_.steps.push_back({.operation = std::move(operation),
                           .inputs = std::move(inputs),
                           .output = id,
                           .layer = graph.nodes[node_].layer});
  return id;
}

std::optional<Quantization> Tracer::rounding_after(TensorId id) const {
  if (links.is_output[id] || links.readers[id].empty()) return std::nullopt;
  // Looks past a Relu or a Clip, since rounding before the clamp as well as after it changes
  // nothing.
  const Node& first = graph.nodes[links.readers[id][0]];
  const bool clamps = is_op(first, "Relu") || is_op(first, "Clip");
  if (clamps && links.readers[id].size() == 1 && first.inputs[0] == id &&
      first.outputs.size() == 1 && first.outputs[0] != kNoTensor) {
    id = first.outputs[0];
    if (links.is_output[id]) return std::nullopt;
  }
  std::optional<Quantization> grid;
  for (const std::int32_t reader : links.readers[id]) {
    const Node& node = graph.nodes[reader];
    const auto own = is_quantize(node) ? quantization_of(graph, node) : std::nullopt;
    if (!own || own->scales.size() != 1 || (grid && grid != own)) return std::nullopt;
    grid = own;
  }
  return grid;
}

Signal Tracer::computed_signal(TensorId id, Axes axes) const {
  return {.batch = shape(id)[0],
          .channels = shape(id)[axes.channel],
          .length = shape(id)[axes.time],
          .type = graph.tensors[id].type,
          .grid = rounding_after(id),
          .bins = axes.bins < 0 ? 1 : shape(id)[axes.bins]};
}

void Tracer::write(TensorId id, SignalId signal, Axes axes) {
  readings_[id] = {.signal = signal, .axes = axes};
  generations_[id] = generation_;
  owner_[node_] = signal;
}

void Tracer::write_same(TensorId id, SignalId signal, TensorId like) {
  write(id, signal, readings_[like]->axes);
}

void Tracer::compute(TensorId id, Axes axes, Operation operation, std::vector<SignalId> inputs) {
  write(id, add_step(std::move(operation), std::move(inputs), computed_signal(id, axes)), axes);
}

void Tracer::move(TensorId id, Axes axes, Operation operation, SignalId input) {
  Signal output = computed_signal(id, axes);
  output.grid = signal(input).grid;
  write(id, add_step(std::move(operation), {input}, std::move(output)), axes);
}

void Tracer::absorb(const std::vector<std::int32_t>& nodes) {
  for (const std::int32_t node : nodes) owner_[node] = owner_[node_];
}

void Tracer::begin(std::int32_t node) {
  node_ = node;
  generation_ = 0;
  for (const TensorId id : reads_of(graph.nodes[node])) {
    generation_ = std::max(generation_, generations_[id]);
  }
}

void Tracer::pass_over() {
  const Node& node = graph.nodes[node_];
  if (is_constant(graph, node)) return;
  bool ends_region = false;
  for (const TensorId id : reads_of(node)) ends_region |= holds_signal(read_tensor(id));
  for (const TensorId id : node.outputs) {
    if (id != kNoTensor) generations_[id] = generation_ + (ends_region ? 1 : 0);
  }
}

std::optional<Port> Tracer::exit_at(TensorId id) const {
  if (!readings_[id] || !(escapes_[id] || links.is_output[id])) return std::nullopt;
  return Port{.signal = readings_[id]->signal,
              .tensor = id,
              .channels_last = readings_[id]->axes.channels_last(),
              .layer = graph.nodes[links.producer[id]].layer,
              .bins_last = readings_[id]->axes.bins > readings_[id]->axes.time};
}

std::vector<Region> Tracer::regions() && {
  Partition parts(traced_.signals.size());
  for (const Step& step : traced_.steps) {
    for (const SignalId input : step.inputs) parts.join(input, step.output);
  }
  std::vector<Index> region_of_part(traced_.signals.size(), -1);
  std::vector<Region> regions;
  for (std::size_t node = 0; node < owner_.size(); ++node) {
    if (owner_[node] < 0 || !graph.nodes[node].op.starts_with("Conv")) continue;
    Index& region = region_of_part[parts.find(owner_[node])];
    if (region >= 0) continue;
    region = std::ssize(regions);
    regions.emplace_back();
  }
  Region without_convolution;
  const auto region_of = [&](SignalId signal) -> Region& {
    const Index region = region_of_part[parts.find(signal)];
    return region < 0 ? without_convolution : regions[region];
  };
  std::vector<SignalId> local;
  local.reserve(traced_.signals.size());
  for (SignalId id = 0; id < std::ssize(traced_.signals); ++id) {
    local.push_back(region_of(id).add(traced_.signals[id]));
  }
  for (Step& step : traced_.steps) {
    Region& region = region_of(step.output);
    step.output = local[step.output];
    for (SignalId& input : step.inputs) input = local[input];
    region.steps.push_back(std::move(step));
  }
  const auto add_port = [&](Port port, std::vector<Port> Region::* side) {
    Region& region = region_of(port.signal);
    port.signal = local[port.signal];
    (region.*side).push_back(std::move(port));
  };
  for (const Port& entry : traced_.entries) add_port(entry, &Region::entries);
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    if (const auto exit = exit_at(id)) add_port(*exit, &Region::exits);
  }
  for (std::int32_t node = 0; node < std::ssize(owner_); ++node) {
    if (owner_[node] >= 0) region_of(owner_[node]).nodes.push_back(node);
  }
  std::erase_if(regions, [](const Region& region) { return region.exits.empty(); });
  return regions;
}

}  // namespace wavefold
