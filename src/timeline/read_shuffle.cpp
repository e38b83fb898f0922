// Reshapes and Transposes that move samples between time and another axis. Exporters spell these in
// many ways, so a chain is recognised by where it sends each element.
#include <algorithm>
#include <numeric>

#include "graph/ops.h"
#include "timeline/handlers.h"

namespace wavefold {
namespace {

constexpr std::size_t kLongestChain = 8;
constexpr Index kMostElements = Index{1} << 24;

/// Reshapes and Transposes, each the only reader of the one before.
struct Chain {
  std::vector<std::int32_t> nodes;
  TensorId output = kNoTensor;
  std::vector<std::int32_t> sources;  ///< For each element of `output`, its place in the input.
};

/// The node that alone reads `id`, as its first input. Reading only the shape does not count.
const Node* only_reader(const Tracer& tracer, TensorId id) {
  const Node* found = nullptr;
  for (const std::int32_t reader : tracer.links.readers[id]) {
    const Node& node = tracer.graph.nodes[reader];
    if (is_constant(tracer.graph, node)) continue;
    if (found != nullptr || node.inputs.empty() || node.inputs[0] != id) return nullptr;
    found = &node;
  }
  const bool is_usable = found != nullptr && !tracer.links.is_output[id] &&
                         !tracer.is_left_alone(*found) && found->outputs.size() == 1 &&
                         found->outputs[0] != kNoTensor &&
                         tracer.graph.tensors[found->outputs[0]].shape;
  return is_usable ? found : nullptr;
}

std::int32_t index_of(const Tracer& tracer, const Node& node) {
  return static_cast<std::int32_t>(&node - tracer.graph.nodes.data());
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (Index axis = std::ssize(shape) - 2; axis >= 0; --axis)
    strides[axis] = strides[axis + 1] * shape[axis + 1];
  return strides;
}

Chain starting_at(const Tracer& tracer, TensorId id) {
  Chain chain{.output = id, .sources = std::vector<std::int32_t>(element_count(tracer.shape(id)))};
  std::iota(chain.sources.begin(), chain.sources.end(), 0);
  return chain;
}

/// Appends the node to the chain if it only reorders the chain's output. Otherwise returns false
/// and leaves the chain unchanged.
bool extend(const Tracer& tracer, Chain& chain, const Node* node) {
  if (node == nullptr || chain.nodes.size() == kLongestChain) return false;
  const Shape& from = tracer.shape(chain.output);
  const Shape& to = tracer.shape(node->outputs[0]);
  const Family family = op_of(*node).family;
  if (element_count(to) != element_count(from)) return false;
  if (family == Family::Transpose) {
    const auto order = attribute<Shape>(*node, "perm", {});
    Shape axes(from.size());
    std::iota(axes.begin(), axes.end(), 0);
    const auto has_its_size = [&](Index axis) { return to[axis] == from[order[axis]]; };
    if (to.size() != from.size() || !std::ranges::is_permutation(order, axes) ||
        !std::ranges::all_of(axes, has_its_size)) {
      return false;
    }
    const Shape before = strides_of(from);
    const Shape after = strides_of(to);
    std::vector<std::int32_t> sources(chain.sources.size());
    for (Index i = 0; i < std::ssize(sources); ++i) {
      Index at = 0;
      for (const Index axis : axes) at += i / after[axis] % to[axis] * before[order[axis]];
      sources[i] = chain.sources[at];
    }
    chain.sources = std::move(sources);
  } else if (family != Family::Reshape) {
    return false;
  }
  chain.nodes.push_back(index_of(tracer, *node));
  chain.output = node->outputs[0];
  return true;
}

/// A tensor read as a signal.
struct View {
  Shape shape;
  Axes axes;
  Shape strides = strides_of(shape);

  [[nodiscard]] Index batch() const { return shape[0]; }
  [[nodiscard]] Index channels() const { return shape[axes.channel]; }
  [[nodiscard]] Index length() const { return shape[axes.time]; }
  [[nodiscard]] Index place(Index n, Index c, Index t) const {
    return (n * strides[0]) + (c * strides[axes.channel]) + (t * strides[axes.time]);
  }
};

using SourceOf = std::function<Index(Index n, Index c, Index t)>;

bool sends(const Chain& chain, const View& output, const SourceOf& source_of) {
  for (Index n = 0; n < output.batch(); ++n) {
    for (Index c = 0; c < output.channels(); ++c) {
      for (Index t = 0; t < output.length(); ++t) {
        if (chain.sources[output.place(n, c, t)] != source_of(n, c, t)) return false;
      }
    }
  }
  return true;
}

std::vector<View> views_of(const Shape& shape) {
  std::vector<View> views;
  for (Index time = 1; time < std::ssize(shape); ++time) {
    for (Index channel = 1; channel < std::ssize(shape); ++channel) {
      if (fits(shape, {channel, time})) views.push_back({shape, {channel, time}});
    }
  }
  return views;
}

/// Sample t * r + p of channel c comes from channel c * r + p, or p * C + c, at time t.
bool read_pixel_shuffle(Tracer& tracer, TensorId id, const View& input, const Chain& chain) {
  for (const View& output : views_of(tracer.shape(chain.output))) {
    const Index factor = output.length() / input.length();
    if (factor < 2 || output.length() != factor * input.length() || output.batch() != input.batch())
      continue;
    for (const Shape& steps : {Shape{factor, 1}, Shape{1, output.channels()}}) {
      const auto channel = [&](Index c, Index p) { return (c * steps[0]) + (p * steps[1]); };
      const auto source_of = [&](Index n, Index c, Index t) {
        return input.place(n, channel(c, t % factor), t / factor);
      };
      if (!sends(chain, output, source_of)) continue;
      SelectChannels by_phase;
      for (Index i = 0; i < input.channels(); ++i)
        by_phase.channels.push_back(channel(i % output.channels(), i / output.channels()));
      const SignalId x = tracer.read(id, input.axes);
      tracer.move(chain.output, output.axes, Upsample{.times = factor, .interleaves = true},
                  tracer.add_step(std::move(by_phase), {x}, tracer.signal(x)));
      tracer.absorb(chain.nodes);
      return true;
    }
  }
  return false;
}

/// The Conv after a chain that moves time into the batch (space-to-batch). Null if there is none.
const Node* dealt_conv(const Tracer& tracer, const View& input, const Chain& deal) {
  const Node* node = only_reader(tracer, deal.output);
  const auto axes =
      node != nullptr && is_op(*node, "Conv") ? sliding_axes(tracer.graph, *node) : std::nullopt;
  if (!axes || input.batch() != 1) return nullptr;
  const View dealt{tracer.shape(deal.output), *axes};
  const auto dealt_from = [&](Index p, Index c, Index t) {
    return input.place(0, c, (t * dealt.batch()) + p);
  };
  const bool is_dealt =
      dealt.batch() > 1 && dealt.channels() == input.channels() && sends(deal, dealt, dealt_from);
  return is_dealt ? node : nullptr;
}

/// Reads TensorFlow's form of a dilated convolution: space-to-batch, a Conv, and batch-to-space.
bool read_dealt_conv(Tracer& tracer, TensorId id, const View& input, const Chain& deal) {
  const Node* node = dealt_conv(tracer, input, deal);
  if (node == nullptr) return false;
  const auto axes = sliding_axes(tracer.graph, *node);
  const Index rate = tracer.shape(deal.output)[0];
  auto parsed = convolution_of(tracer, *node, *axes);
  auto* conv = std::get_if<Convolve>(&parsed);
  const View convolved{tracer.shape(node->outputs[0]), *axes};
  if (conv == nullptr || conv->taps.stride > 1 || element_count(convolved.shape) > kMostElements)
    return false;

  const auto gathered_from = [&](Index, Index c, Index t) {
    return convolved.place(t % rate, c, t / rate);
  };
  for (Chain gather = starting_at(tracer, node->outputs[0]);
       extend(tracer, gather, only_reader(tracer, gather.output));) {
    for (const View& output : views_of(tracer.shape(gather.output))) {
      if (output.batch() != 1 || output.channels() != convolved.channels() ||
          !sends(gather, output, gathered_from)) {
        continue;
      }
      conv->taps.step *= rate;
      conv->taps.offset *= rate;
      tracer.compute(gather.output, output.axes, std::move(*conv), {tracer.read(id, input.axes)});
      for (const auto& nodes : {deal.nodes, {index_of(tracer, *node)}, gather.nodes})
        tracer.absorb(nodes);
      return true;
    }
  }
  return false;
}

}  // namespace

std::optional<Axes> axes_ahead_of_dealt_conv(const Tracer& tracer, const Node& reshape) {
  const Shape& shape = tracer.shape(reshape.inputs[0]);
  if (shape.empty() || shape[0] != 1 || element_count(shape) > kMostElements ||
      tracer.shape(reshape.outputs[0]).empty() || tracer.shape(reshape.outputs[0])[0] == 1) {
    return std::nullopt;
  }
  Chain chain = starting_at(tracer, reshape.inputs[0]);
  for (const Node* node = &reshape; extend(tracer, chain, node);)
    node = only_reader(tracer, chain.output);
  for (const View& input : views_of(shape)) {
    if (dealt_conv(tracer, input, chain) != nullptr) return input.axes;
  }
  return std::nullopt;
}

bool read_shuffle(Tracer& tracer, const Node& reshape, Axes axes) {
  const TensorId id = reshape.inputs[0];
  const Shape& shape = tracer.shape(id);
  if (element_count(shape) > kMostElements || tracer.graph.tensors[id].quantization) return false;
  const View input{shape, axes};
  Chain chain = starting_at(tracer, id);
  for (const Node* node = &reshape; extend(tracer, chain, node);
       node = only_reader(tracer, chain.output)) {
    if (read_pixel_shuffle(tracer, id, input, chain) || read_dealt_conv(tracer, id, input, chain))
      return true;
  }
  return false;
}

}  // namespace wavefold
