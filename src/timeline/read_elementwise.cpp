// Ops that treat every element alike.
#include <algorithm>
#include <cmath>

#include "graph/quantization.h"
#include "timeline/handlers.h"

namespace wavefold {
namespace {

Shape broadcast_to_rank(Shape shape, std::size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

bool broadcasts_to(const Shape& shape, const Shape& output) {
  return shape.size() <= output.size() &&
         std::ranges::equal(broadcast_to_rank(shape, output.size()), output,
                            [](Index size, Index full) { return size == 1 || size == full; });
}

/// A constant as one value per channel, or as a single value. None if it varies along time or the
/// batch.
std::optional<Weights> by_channel(Weights weights, const Shape& shape, Axes axes) {
  if (shape[0] != 1) return std::nullopt;
  const Index channels = shape[axes.channel];
  const Index channel_step = axes.channels_last() ? 1 : shape[axes.time];
  const std::vector<float> values = to_floats(weights);
  for (Index i = 0; i < std::ssize(values); ++i) {
    if (values[i] != values[i / channel_step % channels * channel_step]) return std::nullopt;
  }
  const bool uniform = std::ranges::count(values, values[0]) == std::ssize(values);
  std::vector<Index> firsts;
  firsts.reserve(channels);
  for (Index channel = 0; channel < (uniform ? 1 : channels); ++channel) {
    firsts.push_back(channel * channel_step);
  }
  weights.shape = {std::ssize(values)};
  return select_rows(weights, firsts);
}

Operand operand_of(Tracer& tracer, TensorId id, std::size_t rank, Axes axes) {
  if (id == kNoTensor) return Absent();
  const Shape shape = broadcast_to_rank(tracer.shape(id), rank);
  if (tracer.graph.tensors[id].type == ElementType::Bool && shape[axes.time] > 1)
    return NextInput();
  if (const auto weights = weights_of(tracer.graph, tracer.links, id)) {
    if (auto values = by_channel(*weights, shape, axes)) return std::move(*values);
  }
  if (shape[axes.time] > 1) return NextInput();
  return Conditioning{
      .tensor = tracer.read_tensor(id), .batch = shape[0], .channels = shape[axes.channel]};
}

Refused refuse_operand(const Tracer& tracer, TensorId id, const Shape& output, Axes axes) {
  const Tensor& tensor = tracer.graph.tensors[id];
  if (!broadcasts_to(*tensor.shape, output)) return kShapesDisagree;
  if (tensor.quantization && tensor.quantization->scales.size() > 1) {
    return "an operand has a scale per channel";
  }
  if (tracer.holds_signal(id) && (tensor.shape->size() != output.size() ||
                                  !same_signal(*tensor.shape, *tracer.axes_of(id), axes))) {
    return "its operands have time on different axes";
  }
  return kAccepted;
}

}  // namespace

Refused read_elementwise(Tracer& tracer, const Node& node, Axes axes) {
  const Shape& output = tracer.shape(node.outputs[0]);
  if (!fits(output, axes)) return "it broadcasts the signal along a further axis";
  Shape widest(output.size(), 1);
  for (const TensorId id : reads_of(node)) {
    if (auto refused = refuse_operand(tracer, id, output, axes)) return refused;
  }
  Elementwise map{
      .op = node.op, .domain = node.domain, .attributes = node.attributes, .operands = {}};
  std::vector<SignalId> inputs;
  for (const TensorId id : node.inputs) {
    map.operands.push_back(operand_of(tracer, id, output.size(), axes));
    if (id == kNoTensor) continue;
    Shape shape = broadcast_to_rank(tracer.shape(id), output.size());
    if (std::holds_alternative<NextInput>(map.operands.back())) {
      inputs.push_back(tracer.read(id, axes, shape));
    } else if (const auto* weights = std::get_if<Weights>(&map.operands.back())) {
      shape = with_size(Shape(output.size(), 1), axes.channel, weights->shape[0]);
    }
    std::ranges::transform(widest, shape, widest.begin(), std::ranges::max);
  }
  if (inputs.empty() || widest != output) return "a constant spreads its input to a larger shape";
  tracer.compute(node.outputs[0], axes, std::move(map), std::move(inputs));
  return kAccepted;
}

Refused read_where(Tracer& tracer, const Node& node, Axes axes) {
  const Shape& output = tracer.shape(node.outputs[0]);
  const Tensor& condition = tracer.graph.tensors[node.inputs[0]];
  if (node.inputs.size() != 3 || reads_of(node).size() != 3 || !fits(output, axes) ||
      condition.type != ElementType::Bool || !broadcasts_to(*condition.shape, output)) {
    return kShapesDisagree;
  }
  if (broadcast_to_rank(*condition.shape, output.size())[axes.time] == 1)
    return "its condition does not vary along time";
  for (const TensorId id : {node.inputs[1], node.inputs[2]}) {
    // An infinity would become NaN in the neighbours that read it through a weight of zero.
    const auto fill = weights_of(tracer.graph, tracer.links, id);
    const auto is_finite = [](float value) { return std::abs(value) <= kLargestFp16; };
    if (fill && !std::ranges::all_of(to_floats(*fill), is_finite))
      return "it fills with a value that fp16 cannot hold";
  }
  return read_elementwise(tracer, node, axes);
}

Refused read_quantize(Tracer& tracer, const Node& node) {
  const auto grid = quantization_of(tracer.graph, node);
  auto id = tracer.written_signal(node.inputs[0]);
  if (!id || !grid || grid->scales.size() != 1) return "it does not have one constant scale";
  const bool is_stored = !is_float(tracer.graph.tensors[node.inputs[0]].type);
  if (is_stored != is_dequantize(node) ||
      tracer.shape(node.inputs[0]) != tracer.shape(node.outputs[0]))
    return kShapesDisagree;
  Signal signal = tracer.signal(*id);
  if (signal.grid != grid) {
    if (is_dequantize(node)) return "its scale is not that of the QuantizeLinear ahead of it";
    signal.grid = grid;
    id = tracer.add_step(Requantize(), {*id}, signal);
  }
  tracer.write_same(node.outputs[0], *id, node.inputs[0]);
  return kAccepted;
}

}  // namespace wavefold
