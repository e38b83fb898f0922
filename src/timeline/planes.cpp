// A piece holds each signal as [batch, channels, bins, time], where the channels and the bins are
// the tensor's other axes, in their order.
#include "timeline/planes.h"

#include <algorithm>

#include "graph/builder.h"
#include "graph/ops.h"
#include "graph/slide.h"
#include "timeline/handlers.h"

namespace wavefold {
namespace {

constexpr Index kHeldTime = 3;
constexpr const char* kNotPerFrame = "it does not treat each time step by itself";

using Inputs = std::vector<TensorId>;

/// Where a piece holds this axis of the tensor.
Index held_axis(Axes axes, Index axis) {
  if (axis == axes.time) return kHeldTime;
  return axis == axes.bins ? 2 : std::min<Index>(axis, 1);
}

/// The Transpose from a piece's order of axes to the tensor's.
Shape own_order(Axes axes) {
  Shape order{0, held_axis(axes, 1), held_axis(axes, 2), axes.bins < 0 ? 2 : held_axis(axes, 3)};
  if (axes.bins < 0) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

Shape inverse_of(const Shape& order) {
  Shape back(order.size());
  for (Index axis = 0; axis < std::ssize(order); ++axis) back[order[axis]] = axis;
  return back;
}

TensorId transposed(Builder& builder, TensorId x, const Shape& order) {
  return std::ranges::is_sorted(order) ? x : builder.transpose(x, order);
}

class PlaneReader {
 public:
  PlaneReader(Tracer& tracer, const TimeAxisOf& time_axis_of)
      : tracer_(tracer), time_axis_of_(time_axis_of) {}

  [[nodiscard]] std::optional<Axes> axes_of(TensorId id) const {
    const auto time = id == kNoTensor ? std::nullopt : time_axis_of_(id);
    if (!time || *time < 1) return std::nullopt;
    const Tensor& tensor = tracer_.graph.tensors[id];
    if (!tensor.shape || tensor.data || !is_float(tensor.type) || tensor.quantization ||
        tensor.shape->size() < 3 || tensor.shape->size() > 4 || element_count(*tensor.shape) == 0 ||
        tensor.shape->at(*time) < 2) {
      return std::nullopt;
    }
    Shape others = first_integers(std::ssize(*tensor.shape));
    std::erase(others, *time);
    return Axes{.channel = others[1], .time = *time, .bins = others.size() > 2 ? others[2] : -1};
  }

  [[nodiscard]] bool is_plane_conv(const Node& node) const {
    const auto axes =
        op_of(node).family == Family::Convolution ? axes_of(input_at(node, 0)) : std::nullopt;
    return axes && axes->bins > 0 && axes_of(node.outputs.at(0)) &&
           !sliding_axes(tracer_.graph, node);
  }

  Refused read(const Node& node) {
    const auto is_signal = [&](TensorId id) {
      return axes_of(id) && tracer_.shape(id)[0] == tracer_.shape(node.outputs[0])[0];
    };
    if (tracer_.is_left_alone(node)) return "you asked to leave it alone";
    if (node.outputs.empty() || !axes_of(node.outputs[0]) ||
        !std::ranges::all_of(node.outputs, is_signal) ||
        !std::ranges::all_of(reads_of(node), [&](TensorId id) {
          return is_signal(id) || tracer_.graph.tensors[id].data;
        })) {
      return "beside a 2-D convolution, each tensor must be a constant, or plain float with 3 or 4 "
             "axes, of which one is open";
    }
    const Family family = op_of(node).family;
    if (family == Family::Elementwise) return read_elementwise(node);
    if (!axes_of(input_at(node, 0)) || (node.outputs.size() > 1 && family != Family::Split))
      return kNotPerFrame;
    if (family == Family::Concat) return read_join(node);
    if (std::ranges::any_of(node.inputs.begin() + 1, node.inputs.end(), is_signal))
      return kNotPerFrame;
    switch (family) {
      case Family::Convolution:
        return read_convolution(node);
      case Family::Pool:
        return read_pooling(node);
      case Family::Reshape:
      case Family::Transpose:
        return read_regrouping(node);
      case Family::Slice:
      case Family::Split:
        return read_cuts(node);
      case Family::Pad:
        return read_padding(node);
      case Family::Reduce:
        return read_reduction(node);
      case Family::BatchNorm:
      case Family::MatMul:
      case Family::AcrossChannels:
        return read_as_written(node);
      default:
        return "wavefold has no rule for " + node.op + " beside a 2-D convolution";
    }
  }

 private:
  [[nodiscard]] Axes axes(TensorId id) const { return axes_of(id).value(); }
  [[nodiscard]] Index rank(TensorId id) const { return std::ssize(tracer_.shape(id)); }
  [[nodiscard]] Signal result(TensorId id) const { return tracer_.computed_signal(id, axes(id)); }
  SignalId signal(TensorId id) { return tracer_.read(id, axes(id)); }

  /// A function that gives the shape of the tensor's signal in a piece, at the length of `like`.
  [[nodiscard]] std::function<Shape(const Builder&, TensorId)> held_shape(TensorId id) const {
    return [own = result(id)](const Builder& builder, TensorId like) {
      return Shape{own.batch, own.channels, own.bins, builder.size(like, kHeldTime)};
    };
  }

  Refused write(const Node& node, PerFrame step) {
    std::vector<SignalId> inputs;
    for (const TensorId id : reads_of(node)) {
      if (!axes_of(id)) continue;
      if (result(id).length != result(node.outputs[0]).length) return kNotPerFrame;
      inputs.push_back(signal(id));
    }
    tracer_.compute(node.outputs[0], axes(node.outputs[0]), std::move(step), std::move(inputs));
    return kAccepted;
  }

  Refused read_elementwise(const Node& node) {
    const TensorId y = node.outputs[0];
    std::vector<std::optional<Weights>> constants;
    for (const TensorId id : node.inputs) {
      auto& weights = constants.emplace_back(
          axes_of(id) ? std::nullopt : weights_of(tracer_.graph, tracer_.links, id));
      if (id == kNoTensor) continue;
      Shape shape = tracer_.shape(id);
      if (std::ssize(shape) > rank(y)) return kShapesDisagree;
      shape.insert(shape.begin(), rank(y) - std::ssize(shape), 1);
      if (axes_of(id) ? rank(id) != rank(y) || axes(id).time != axes(y).time
                      : !weights || shape[axes(y).time] != 1)
        return kNotPerFrame;
      if (!weights || element_count(shape) == 1) continue;
      weights->shape = Shape(4, 1);
      for (Index axis = 0; axis < rank(y); ++axis)
        weights->shape[held_axis(axes(y), axis)] = shape[axis];
    }
    const auto spell = [node, constants, shape = held_shape(y)](Builder& builder,
                                                                const Inputs& signals) {
      Node own{.op = node.op,
               .domain = node.domain,
               .inputs = node.inputs,
               .attributes = node.attributes};
      auto next = signals.begin();
      for (std::size_t i = 0; i < constants.size(); ++i) {
        if (own.inputs[i] == kNoTensor) continue;
        own.inputs[i] =
            constants[i] ? builder.constant(*constants[i], builder.type(own.inputs[i])) : *next++;
      }
      return builder.compute(std::move(own), shape(builder, signals.at(0)));
    };
    return write(node, {spell, op_of(node).has(kHasPoles) ||
                                   (node.op == "Div" && axes_of(input_at(node, 1)))});
  }

  Refused read_join(const Node& node) {
    const TensorId y = node.outputs[0];
    const Index axis =
        held_axis(axes(y), positive_axis(attribute<Index>(node, "axis", 0), rank(y)));
    const auto is_alike = [&](TensorId id) { return axes_of(id) && axes(id).time == axes(y).time; };
    if (axis < 1 || axis == kHeldTime || !std::ranges::all_of(node.inputs, is_alike))
      return kNotPerFrame;
    return write(node, {[axis](Builder& builder, const Inputs& parts) {
                   return builder.concat(parts, axis);
                 }});
  }

  /// The channels and the bins keep their order through a Reshape, and a Transpose can only swap
  /// them.
  Refused read_regrouping(const Node& node) {
    const TensorId x = node.inputs[0];
    const TensorId y = node.outputs[0];
    const auto ahead = [&](TensorId id) {
      return element_count({tracer_.shape(id).begin(), tracer_.shape(id).begin() + axes(id).time});
    };
    const auto order = node.op == "Transpose" ? permutation_of(node, rank(x)) : std::nullopt;
    if (node.op == "Transpose" ? !order : ahead(x) != ahead(y)) return kNotPerFrame;
    const bool swaps = order && (*order)[axes(y).channel] != axes(x).channel;
    return write(node, {[swaps, shape = held_shape(y)](Builder& builder, const Inputs& inputs) {
                   return swaps ? builder.transpose(inputs[0], {0, 2, 1, 3})
                                : builder.reshape(inputs[0], shape(builder, inputs[0]));
                 }});
  }

  /// Crops or pads the channels and the bins, and then time.
  void write_moved(TensorId x, TensorId y, PerFrame across, Retime along) {
    Signal moved = result(y);
    moved.length = result(x).length;
    SignalId id = tracer_.add_step(std::move(across), {signal(x)}, moved);
    if (along.delay != 0 || moved.length != result(y).length)
      id = tracer_.add_step(std::move(along), {id}, result(y));
    tracer_.write(y, id, axes(y));
  }

  Refused read_cuts(const Node& node) {
    const TensorId x = node.inputs[0];
    auto runs = sliced_runs(tracer_.graph, node);
    const Index parted = positive_axis(attribute<Index>(node, "axis", 0), rank(x));
    if (node.op == "Split" && parted >= 0 && parted < rank(x) && parted != axes(x).time) {
      runs.emplace();
      for (const Index size : tracer_.shape(x)) runs->push_back({.count = size});
      (*runs)[parted].count = 0;
    } else if (node.op == "Split" || !runs || std::ranges::count(*runs, 1, &Run::step) != rank(x)) {
      return "it splits time, skips samples, or its bounds are computed at run time";
    }
    for (const TensorId y : node.outputs) {
      if (node.op == "Split")
        (*runs)[parted] = {(*runs)[parted].first + (*runs)[parted].count, tracer_.shape(y)[parted]};
      const auto cut = [kept = *runs, own = axes(x)](Builder& builder, const Inputs& inputs) {
        TensorId part = inputs[0];
        for (const Index axis : {own.channel, own.bins}) {
          if (axis > 0)
            part = builder.slice(part, held_axis(own, axis), kept[axis].first,
                                 kept[axis].first + kept[axis].count);
        }
        return part;
      };
      write_moved(x, y, {cut}, {.delay = -(*runs)[axes(x).time].first});
    }
    return kAccepted;
  }

  Refused read_padding(const Node& node) {
    const TensorId x = node.inputs[0];
    const auto padding = padding_of(tracer_.graph, node);
    const auto mode = attribute<std::string>(node, "mode", "constant");
    const auto crops = [](const Padding& own) { return std::min(own.first, own.second) < 0; };
    if (!padding || std::ranges::any_of(*padding, crops) || mode == "wrap" ||
        (input_at(node, 2) != kNoTensor && scalar_of(tracer_, node.inputs[2]) != 0.0F)) {
      return "it crops, wraps, or pads with a value other than zero";
    }
    const auto grow = [amounts = *padding, mode, own = axes(x)](Builder& builder,
                                                                const Inputs& inputs) {
      TensorId grown = inputs[0];
      for (const Index axis : {own.channel, own.bins}) {
        if (axis > 0)
          grown = builder.pad(grown, held_axis(own, axis), amounts[axis].first,
                              amounts[axis].second, mode);
      }
      return grown;
    };
    write_moved(x, node.outputs[0], {grow},
                {.delay = (*padding)[axes(x).time].first, .mode = mode});
    return kAccepted;
  }

  Refused read_reduction(const Node& node) {
    const TensorId x = node.inputs[0];
    Shape reduced = integers_operand(tracer_.graph, node, 1, "axes", {}).value_or(Shape());
    for (Index& axis : reduced) axis = held_axis(axes(x), positive_axis(axis, rank(x)));
    const auto is_other = [](Index axis) { return axis == 1 || axis == 2; };
    if (reduced.empty() || !std::ranges::all_of(reduced, is_other)) return kNotPerFrame;
    return write(node, {[op = node.op, reduced, shape = held_shape(node.outputs[0])](
                            Builder& builder, const Inputs& inputs) {
                   return builder.reshape(builder.reduce(op, inputs[0], reduced, std::nullopt),
                                          shape(builder, inputs[0]));
                 }});
  }

  /// Reads an op on the channels or on the last axes. An op on the last axes is written between
  /// Transposes to and from the tensor's own order of axes.
  Refused read_as_written(const Node& node) {
    const TensorId x = node.inputs[0];
    const TensorId y = node.outputs[0];
    const Axes own = axes(x);
    if (node.op == "BatchNormalization") {
      if (own.channel != 1 || attribute<Index>(node, "training_mode", 0) != 0) return kNotPerFrame;
      return write(node, {[node](Builder& builder, const Inputs& inputs) {
                     Node norm{.op = node.op, .inputs = node.inputs, .attributes = node.attributes};
                     norm.inputs[0] = inputs[0];
                     return builder.compute(std::move(norm), builder.shape(inputs[0]));
                   }});
    }
    const bool is_old_softmax =
        node.op == "Softmax" && tracer_.graph.opset < kOpsetWithSoftmaxOnOneAxis;
    const Index first =
        positive_axis(attribute<Index>(node, "axis", is_old_softmax ? 1 : -1), rank(x));
    const bool spans_the_rest =
        is_old_softmax || (node.op != "Softmax" && node.op != "LpNormalization");
    const auto spans_time = [&](TensorId id) {
      return id != x && rank(id) >= rank(x) - own.time + (node.op == "MatMul" ? 1 : 0);
    };
    if (rank(y) != rank(x) ||
        (spans_the_rest ? first <= own.time : first == own.time || first == 0) ||
        std::ranges::any_of(reads_of(node), spans_time)) {
      return kNotPerFrame;
    }
    const auto spell = [node, own, from = tracer_.shape(x), to = tracer_.shape(y)](
                           Builder& builder, const Inputs& inputs) {
      const Index length = builder.size(inputs[0], kHeldTime);
      const TensorId turned = transposed(builder, inputs[0], own_order(own));
      Node same{.op = node.op, .inputs = node.inputs, .attributes = node.attributes};
      same.inputs[0] = builder.reshape(turned, with_size(from, own.time, length));
      Shape shape = with_size(to, own.time, length);
      const TensorId value = builder.compute(std::move(same), shape);
      if (own.bins < 0) shape.insert(shape.begin() + 1, 1);
      return transposed(builder, builder.reshape(value, shape), inverse_of(own_order(own)));
    };
    return write(node, {spell});
  }

  Refused read_convolution(const Node& node) {
    const TensorId x = node.inputs[0];
    const Axes own = axes(x);
    if (own.channel != 1) return kNotPerFrame;
    if (own.bins < 0) return read_conv(tracer_, node, own);
    const auto slides = slides_of(tracer_.graph, node);
    const auto weights = weights_of(tracer_.graph, tracer_.links, input_at(node, 1));
    if (!slides || !weights || weights->quantization) return kShapesDisagree;
    const Slide along = (*slides)[own.time - 2];
    const Slide across = (*slides)[own.bins - 2];
    Shape elements = first_integers(along.kernel * across.kernel);
    if (own.time < own.bins) {
      for (Index& element : elements)
        element = (element % along.kernel * across.kernel) + (element / along.kernel);
    }
    const bool is_transposed = node.op == "ConvTranspose";
    const Signal output = result(node.outputs[0]);
    Convolve conv{.taps = taps_along(along, is_transposed),
                  .groups = attribute<Index>(node, "group", 1),
                  .weights = with_kernel(*weights, {across.kernel, along.kernel}, elements),
                  .bias = weights_of(tracer_.graph, tracer_.links, input_at(node, 2)),
                  .across = AcrossBins{across, is_transposed, output.channels, output.bins}};
    tracer_.compute(node.outputs[0], own, std::move(conv), {signal(x)});
    return kAccepted;
  }

  /// A maximum is taken across the bins and then along time. An average is a convolution.
  Refused read_pooling(const Node& node) {
    const TensorId x = node.inputs[0];
    const Axes own = axes(x);
    const auto slides = own.channel == 1 ? slides_of(tracer_.graph, node) : std::nullopt;
    const auto pads = [](const Slide& slide) {
      return slide.pad_before + slide.pad_after > 0 || slide.slack.value_or(-1) < 0;
    };
    if (!slides || std::ranges::any_of(*slides, pads) ||
        attribute<Index>(node, "ceil_mode", 0) != 0)
      return "beside a 2-D convolution, a pool may neither pad nor round its size up";
    const Slide along = (*slides)[own.time - 2];
    const Slide across = own.bins < 0 ? Slide() : (*slides)[own.bins - 2];
    Signal output = result(node.outputs[0]);
    if (node.op == "AveragePool") {
      const Shape filter{output.channels, 1, across.kernel, along.kernel};
      const float share = 1 / static_cast<float>(across.kernel * along.kernel);
      Convolve mean{.taps = taps_along(along, false),
                    .groups = output.channels,
                    .weights = float_weights(std::vector(element_count(filter), share), filter),
                    .across = AcrossBins{across, false, output.channels, output.bins}};
      tracer_.compute(node.outputs[0], own, std::move(mean), {signal(x)});
      return kAccepted;
    }
    const auto pool = [across, shape = held_shape(node.outputs[0])](Builder& builder,
                                                                    const Inputs& inputs) {
      const Attributes window{{"kernel_shape", Shape{across.kernel, 1}},
                              {"strides", Shape{across.stride, 1}},
                              {"dilations", Shape{across.dilation, 1}}};
      return builder.compute({.op = "MaxPool", .inputs = inputs, .attributes = window},
                             shape(builder, inputs[0]));
    };
    output.length = result(x).length;
    tracer_.move(node.outputs[0], own, MaxPool{taps_along(along, false)},
                 tracer_.add_step(PerFrame{pool}, {signal(x)}, output));
    return kAccepted;
  }

  Tracer& tracer_;
  const TimeAxisOf& time_axis_of_;
};

}  // namespace

Timeline find_regions_with_planes(const Graph& graph, const TimeAxisOf& time_axis_of,
                                  Precision precision, std::vector<bool> left_alone,
                                  Recurrence recurrence) {
  const Links links(graph);
  left_alone.resize(graph.nodes.size());
  Tracer tracer(graph, links, left_alone);
  PlaneReader reader(tracer, time_axis_of);
  const auto is_plane_conv = [&](const Node& node) { return reader.is_plane_conv(node); };
  if (graph.opset < kOldestOpset || std::ranges::none_of(graph.nodes, is_plane_conv))
    return find_regions(graph, precision, std::move(left_alone), recurrence);
  Timeline planes;
  for (std::int32_t index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (is_constant(graph, node)) continue;
    tracer.begin(index);
    const Refused refused = reader.read(node);
    if (!refused) continue;
    if (std::ranges::any_of(reads_of(node),
                            [&](TensorId id) { return reader.axes_of(id).has_value(); }))
      planes.refusals.push_back({node.layer, *refused});
    tracer.pass_over();
  }
  for (Region& region : std::move(tracer).regions()) {
    if (std::ranges::none_of(region.nodes,
                             [&](std::int32_t node) { return is_plane_conv(graph.nodes[node]); }))
      continue;
    for (const std::int32_t node : region.nodes) left_alone[node] = true;
    remove_dead_steps(region);
    planes.regions.push_back(std::move(region));
  }
  std::ranges::move(find_regions(graph, precision, std::move(left_alone), recurrence).regions,
                    std::back_inserter(planes.regions));
  return planes;
}

}  // namespace wavefold
