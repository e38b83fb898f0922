// Ops that only move values.
#include <algorithm>
#include <utility>

#include "timeline/handlers.h"

namespace wavefold {
namespace {

SignalId keep(Tracer& tracer, SignalId x, bool along_time, Run run) {
  Signal kept = tracer.signal(x);
  Index& size = along_time ? kept.length : kept.channels;
  if (run.count == size && run.step == 1) return x;
  size = run.count;
  if (along_time && run.step == 1) return tracer.add_step(Retime{.delay = -run.first}, {x}, kept);
  if (along_time) {
    const Weights one = multiples_of(1, {1}, {1, 1, 1}, kept.grid);
    return tracer.add_step(
        Convolve{.taps = {.stride = run.step, .offset = run.first, .slack = std::nullopt},
                 .groups = kept.channels,
                 .weights = repeat_rows(one, kept.channels)},
        {x}, kept);
  }
  return tracer.add_step(SelectChannels{run.indices()}, {x}, kept);
}

/// The padding before and after the time axis. None if it is not constant or pads another axis.
std::optional<Padding> time_padding(const Tracer& tracer, const Node& node, Axes axes) {
  auto padding = padding_of(tracer.graph, node);
  if (!padding) return std::nullopt;
  const Padding of_time = std::exchange((*padding)[axes.time], {});
  const bool pads_no_other = std::ranges::count(*padding, Padding()) == std::ssize(*padding);
  return pads_no_other ? std::optional(of_time) : std::nullopt;
}

/// A Concat along time of one signal and constant zeros, which is how some models pad.
bool read_zero_padding(Tracer& tracer, const Node& concat, Axes axes) {
  const auto is_zeros = [&](TensorId id) {
    const auto weights = weights_of(tracer.graph, tracer.links, id);
    return weights && std::ranges::all_of(to_floats(*weights), std::logical_not<>());
  };
  const std::vector<TensorId> parts = reads_of(concat);
  const auto signal = std::ranges::find_if_not(parts, is_zeros);
  if (signal == parts.end() || !std::all_of(signal + 1, parts.end(), is_zeros) ||
      !fits(tracer.shape(*signal), axes)) {
    return false;
  }
  Retime padding;
  for (auto part = parts.begin(); part != signal; ++part)
    padding.delay += tracer.shape(*part)[axes.time];
  tracer.move(concat.outputs[0], axes, std::move(padding), tracer.read(*signal, axes));
  return true;
}

}  // namespace

Refused read_reshape(Tracer& tracer, const Node& node, Axes axes) {
  if (read_reshaped_group_norm(tracer, node, axes)) return kAccepted;
  const Shape& output = tracer.shape(node.outputs[0]);
  auto moved = reshaped_axes(tracer.shape(node.inputs[0]), axes, output);
  if (!moved && read_shuffle(tracer, node, axes)) return kAccepted;
  if (!moved)
    return "it merges, splits or drops an axis, and wavefold needs the batch, the channels and "
           "time on axes of their own";
  const auto wanted = tracer.axes_of(node.outputs[0]);
  if (wanted && same_signal(output, *wanted, *moved)) moved = wanted;
  tracer.write(node.outputs[0], tracer.read(node.inputs[0], axes), *moved);
  return kAccepted;
}

Refused read_transpose(Tracer& tracer, const Node& node, Axes axes) {
  const Shape& input = tracer.shape(node.inputs[0]);
  const auto order = permutation_of(node, std::ssize(input));
  if (!order)
    return "it moves the batch off axis 0, and wavefold needs a model that keeps the batch first";
  Shape expected;
  for (const Index axis : *order) expected.push_back(input[axis]);
  if (expected != tracer.shape(node.outputs[0])) return kShapesDisagree;
  const auto place = [&](Index axis) { return std::ranges::find(*order, axis) - order->begin(); };
  const SignalId x = tracer.read(node.inputs[0], axes);
  tracer.mark_transposed(x);
  tracer.write(node.outputs[0], x, {.channel = place(axes.channel), .time = place(axes.time)});
  return kAccepted;
}

Refused read_slice(Tracer& tracer, const Node& node, Axes axes) {
  const auto runs = sliced_runs(tracer.graph, node);
  if (!runs) return "its bounds are computed at run time";
  Shape expected;
  for (const Run& run : *runs) expected.push_back(run.count);
  if (expected != tracer.shape(node.outputs[0])) return kShapesDisagree;
  const bool keeps_batch = expected[0] == tracer.shape(node.inputs[0])[0] && (*runs)[0].step == 1;
  if (!keeps_batch || !fits_or_is_one_sample(expected, axes) || (*runs)[axes.time].step < 0)
    return "wavefold has no rule for a Slice that cuts the batch, reverses time or is empty";
  const std::int32_t writer = tracer.links.producer[node.inputs[0]];
  const bool may_be_state = writer >= 0 && (is_op(tracer.graph.nodes[writer], "Concat") ||
                                            is_dequantize(tracer.graph.nodes[writer]));
  if (expected[axes.time] == 1 && !may_be_state)
    return "it keeps a single sample, which leaves no time axis to rewrite";
  SignalId x = tracer.read(node.inputs[0], axes);
  x = keep(tracer, keep(tracer, x, false, (*runs)[axes.channel]), true, (*runs)[axes.time]);
  tracer.write(node.outputs[0], x, axes);
  return kAccepted;
}

Refused read_split(Tracer& tracer, const Node& node, Axes axes) {
  const Shape& input = tracer.shape(node.inputs[0]);
  const Index axis = positive_axis(attribute<Index>(node, "axis", 0), std::ssize(input));
  if (axis != axes.channel && axis != axes.time)
    return "wavefold has a rule only for a Split along the channels or time";
  Index total = 0;
  for (const TensorId id : node.outputs) {
    const Shape& part = tracer.shape(id);
    if (!fits(part, axes) || part != with_size(input, axis, part[axis]))
      return "one of its outputs is empty or a single sample";
    total += part[axis];
  }
  if (total != input[axis]) return kShapesDisagree;
  const SignalId x = tracer.read(node.inputs[0], axes);
  Run run;
  for (const TensorId id : node.outputs) {
    run = {.first = run.first + run.count, .count = tracer.shape(id)[axis]};
    tracer.write(id, keep(tracer, x, axis == axes.time, run), axes);
  }
  return kAccepted;
}

Refused read_concat(Tracer& tracer, const Node& node, Axes axes) {
  const Shape& output = tracer.shape(node.outputs[0]);
  const Index axis = positive_axis(attribute<Index>(node, "axis", 0), std::ssize(output));
  if (!fits(output, axes) || (axis != axes.channel && axis != axes.time)) {
    return "wavefold has a rule only for a Concat along the channels or time";
  }
  Index total = 0;
  for (const TensorId id : reads_of(node)) {
    const Shape& part = tracer.shape(id);
    if (!fits_or_is_one_sample(part, axes) || part != with_size(output, axis, part[axis]))
      return "one of its inputs is empty";
    if (tracer.holds_signal(id) && !same_signal(part, *tracer.axes_of(id), axes)) {
      return "its inputs have time on different axes";
    }
    total += part[axis];
  }
  if (total != output[axis]) return kShapesDisagree;
  if (axis == axes.time && read_zero_padding(tracer, node, axes)) return kAccepted;
  std::vector<SignalId> parts;
  for (const TensorId id : reads_of(node)) parts.push_back(tracer.read(id, axes));
  tracer.compute(node.outputs[0], axes, axis == axes.time ? Operation(JoinTime()) : JoinChannels(),
                 std::move(parts));
  return kAccepted;
}

Refused read_pad(Tracer& tracer, const Node& node, Axes axes) {
  const auto padding = time_padding(tracer, node, axes);
  if (!padding) return "it does not pad time alone by constant amounts";
  const auto [before, after] = *padding;
  const Shape& input = tracer.shape(node.inputs[0]);
  const Index length = input[axes.time];
  const Index kept = length + std::min<Index>(before, 0) + std::min<Index>(after, 0);
  if (kept < 2 ||
      tracer.shape(node.outputs[0]) != with_size(input, axes.time, length + before + after)) {
    return kShapesDisagree;
  }
  Retime retime{.delay = before, .mode = attribute<std::string>(node, "mode", "constant")};
  if (retime.mode != "constant") {
    const bool reflects = retime.mode == "reflect" && std::max(before, after) < length;
    if (kept < length || !(reflects || retime.mode == "edge")) {
      return "wavefold has no rule for this " + retime.mode + " Pad";
    }
  } else if (input_at(node, 2) != kNoTensor && scalar_of(tracer, node.inputs[2]) != 0.0F) {
    if (tracer.graph.tensors[node.inputs[0]].quantization) {
      return "it pads a quantized signal with a value other than zero";
    }
    retime.value = tracer.read_tensor(node.inputs[2]);
  }
  tracer.move(node.outputs[0], axes, std::move(retime), tracer.read(node.inputs[0], axes));
  return kAccepted;
}

}  // namespace wavefold
