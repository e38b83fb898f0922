// A 2-D convolution of few channels leaves most of a tile's depth empty. Along a chain of such
// convolutions, neighbouring bins of one axis move into the channels, as phases.
#include <algorithm>
#include <numeric>

#include "graph/ops.h"
#include "htp/chips.h"
#include "htp/habits.h"
#include "htp/remedies.h"
#include "respell/rows.h"

namespace wavefold {
namespace {

constexpr Index kThin = kTileDepth / 2;
constexpr Index kWidestBesideThin = 2 * kTileDepth;
constexpr Index kDeepestFolded = 16 * kTileDepth;

bool is_plane(const Speller& speller, TensorId id) {
  return speller.is_plain_float(id) && speller.rank(id) == 4 && speller.size(id, 2) > 1 &&
         speller.size(id, 3) > 1 && !speller.is_plain_constant(id);
}

bool is_thin_conv(const Speller& speller, const Node& node) {
  if (op_of(node).family != Family::Convolution || !speller.may_change(node) ||
      !is_plane(speller, node.inputs[0]) || !is_plane(speller, node.outputs.at(0))) {
    return false;
  }
  const auto is_stored = [&](TensorId id) {
    return speller.is_plain_float(id) && speller.is_plain_constant(id);
  };
  const auto [fewer, more] =
      std::minmax({speller.size(node.inputs[0], 1), speller.size(node.outputs[0], 1)});
  return fewer <= kThin && more <= kWidestBesideThin && is_stored(input_at(node, 1)) &&
         (input_at(node, 2) == kNoTensor || is_stored(node.inputs[2])) &&
         slides_of(speller.source, node);
}

/// Looks back through reshapes that cancel out, which converters from TensorFlow often write.
TensorId plane_behind(const Speller& speller, TensorId id) {
  TensorId plane = id;
  while (const Node* writer =
             speller.writer_of(id, {"Reshape", "Squeeze", "Unsqueeze", "Identity"})) {
    id = writer->inputs[0];
    if (speller.shape(id) == speller.shape(plane) && speller.is_plain_float(id)) plane = id;
  }
  return plane;
}

/// The zeros that a Pad adds around a plane, which a convolution can add by itself.
std::optional<std::vector<Padding>> zeros_ahead_of(const Speller& speller, const Node& conv) {
  const Node* pad = conv.op == "Conv" ? speller.writer_of(conv.inputs[0], {"Pad"}) : nullptr;
  if (pad == nullptr || attribute<std::string>(*pad, "mode", "constant") != "constant" ||
      (input_at(*pad, 2) != kNoTensor && !speller.is_number(pad->inputs[2], 0)) ||
      !is_plane(speller, pad->inputs[0])) {
    return std::nullopt;
  }
  const auto padding = padding_of(speller.source, *pad);
  const auto crops = [](const Padding& own) { return std::min(own.first, own.second) < 0; };
  const bool fits = padding && (*padding)[0] == Padding() && (*padding)[1] == Padding() &&
                    std::ranges::none_of(*padding, crops);
  return fits ? padding : std::nullopt;
}

/// The planes that the node reads.
std::vector<TensorId> planes_of(const Speller& speller, const Node& node) {
  if (zeros_ahead_of(speller, node))
    return {plane_behind(speller, speller.writer_of(node.inputs[0], {"Pad"})->inputs[0])};
  std::vector<TensorId> planes;
  for (const TensorId id : reads_of(node)) {
    if (is_plane(speller, id)) planes.push_back(plane_behind(speller, id));
  }
  return planes;
}

/// Whether the node can join a chain: it must treat every bin alike, and must not turn the values
/// beyond the last bin into infinities.
bool follows_a_chain(const Speller& speller, const Node& node) {
  if (!speller.may_change(node) || node.outputs.size() != 1 || !is_plane(speller, node.outputs[0]))
    return false;
  const TensorId y = node.outputs[0];
  const Op& op = op_of(node);
  if (op.family == Family::Concat) {
    // A folded Concat reorders the channels, which only a convolution's weights can make up for.
    const auto convolves = [&](std::int32_t reader) {
      return is_thin_conv(speller, speller.source.nodes[reader]);
    };
    return floor_mod(attribute<Index>(node, "axis", 0), 4) == 1 && !speller.links.is_output[y] &&
           std::ranges::all_of(speller.links.readers[y], convolves) &&
           std::ranges::all_of(node.inputs, [&](TensorId id) { return is_plane(speller, id); });
  }
  const auto suits = [&](TensorId id) {
    if (is_plane(speller, id)) return speller.shape(id) == speller.shape(y);
    if (!speller.is_plain_float(id) || !speller.is_plain_constant(id)) return false;
    const Index count = element_count(speller.shape(id));
    const Index channel_axis = op.family == Family::BatchNorm ? 0 : speller.rank(id) - 3;
    return count == 1 || (count == speller.size(y, 1) && channel_axis >= 0 &&
                          speller.size(id, channel_axis) == count);
  };
  const bool has_poles =
      op.has(kHasPoles) || (node.op == "Div" && is_plane(speller, input_at(node, 1)));
  return (op.family == Family::Elementwise || op.family == Family::BatchNorm) && !has_poles &&
         std::ranges::all_of(reads_of(node), suits);
}

/// A plane as [batch, phases x channels, other axis, columns].
struct Folded {
  TensorId tensor;
  Index bins;
  /// For each channel of `tensor`, which phase and channel of the plane it holds, as
  /// `phase * channels + channel`.
  Shape order;
};

class ChainWriter {
 public:
  ChainWriter(Speller& speller, Index axis, Index phases)
      : speller_(speller), axis_(axis), phases_(phases) {}

  bool write() {
    for (const std::int32_t index : speller_.group()) {
      const Node& node = speller_.source.nodes[index];
      const TensorId y = node.outputs[0];
      if (!suits(y) ||
          !std::ranges::all_of(planes_of(speller_, node), [&](TensorId x) { return suits(x); }))
        return false;
      speller_.set_layer(node.layer);
      const Family family = op_of(node).family;
      Folded result{kNoTensor, speller_.size(y, axis_),
                    first_integers(phases_ * speller_.size(y, 1))};
      if (family == Family::Concat) {
        join(node, result);
      } else {
        result.tensor = family == Family::Convolution ? convolve(node) : map(node);
      }
      if (result.tensor == kNoTensor) return false;
      folded_.emplace(y, std::move(result));
    }
    for (const std::int32_t index : speller_.group()) {
      const Node& node = speller_.source.nodes[index];
      speller_.set_layer(node.layer);
      if (speller_.is_read_outside(node.outputs[0]))
        speller_.give(node.outputs[0], leave(node.outputs[0]));
    }
    return true;
  }

 private:
  [[nodiscard]] bool suits(TensorId plane) const {
    return phases_ * speller_.size(plane, 1) <= kDeepestFolded &&
           2 * phases_ <= speller_.size(plane, axis_);
  }
  [[nodiscard]] Index other_axis() const { return 5 - axis_; }
  [[nodiscard]] Shape folded_shape(TensorId plane) const {
    const Shape shape = speller_.shape(plane);
    return {shape[0], phases_ * shape[1], shape[other_axis()], ceil_div(shape[axis_], phases_)};
  }

  Folded enter(TensorId operand) {
    const TensorId plane = plane_behind(speller_, operand);
    if (const auto found = folded_.find(plane); found != folded_.end()) {
      speller_.ahead_of_reshapes(operand);
      return found->second;
    }
    const Shape to = folded_shape(plane);
    const Index bins = speller_.size(plane, axis_);
    TensorId x = speller_.extend(operand, axis_, {0, (to[3] * phases_) - bins});
    x = speller_.reshape(speller_.transpose(x, {0, other_axis(), axis_, 1}),
                         {to[0], to[2], to[3], to[1]});
    return {speller_.transpose(x, kChannelsFirst), bins, first_integers(to[1])};
  }

  TensorId leave(TensorId plane) {
    const Shape from = folded_shape(plane);
    TensorId x = speller_.transpose(folded_.at(plane).tensor, kChannelsLast);
    x = speller_.reshape(x, {from[0], from[2], from[3] * phases_, from[1] / phases_});
    x = speller_.transpose(x, axis_ == 3 ? kChannelsFirst : Shape{0, 3, 2, 1});
    return speller_.slice(x, axis_, 0, speller_.size(plane, axis_));
  }

  /// `x` with zeros beyond the last bin, as a convolution's padding expects. The Pad at the chain's
  /// entry is not enough, since the compiler can leave stale samples in its padding.
  TensorId cleaned(const Folded& x) {
    const Index columns = speller_.size(x.tensor, 3);
    const Index depth = std::ssize(x.order);
    if (columns * phases_ == x.bins) return x.tensor;
    std::vector<std::uint8_t> keep;
    for (const Index place : x.order) {
      for (Index column = 0; column < columns; ++column)
        keep.push_back((column * phases_) + (place * phases_ / depth) < x.bins ? 1 : 0);
    }
    const Weights mask = make_weights(ElementType::Bool, std::move(keep), {1, depth, 1, columns});
    return speller_.where(speller_.constant(mask, ElementType::Bool), x.tensor,
                          speller_.zero_like(x.tensor));
  }

  TensorId for_each_phase(TensorId constant, const Shape& shape) {
    const std::vector<float> values = speller_.values(constant);
    std::vector<float> all;
    for (Index phase = 0; phase < phases_; ++phase)
      all.insert(all.end(), values.begin(), values.end());
    return speller_.floats(std::move(all), shape, constant);
  }

  TensorId map(const Node& node) {
    const Shape shape = folded_shape(node.outputs[0]);
    const bool is_norm = op_of(node).family == Family::BatchNorm;
    std::vector<TensorId> operands = node.inputs;
    for (TensorId& id : operands) {
      if (id == kNoTensor) continue;
      if (is_plane(speller_, id)) {
        id = enter(id).tensor;
      } else if (is_norm || element_count(speller_.shape(id)) > 1) {
        id = for_each_phase(id, is_norm ? Shape{shape[1]} : Shape{shape[1], 1, 1});
      }
    }
    const Node* writer = speller_.producer(operands[0]);
    if (op_of(node).has(kLosesByFusion) && node.op != "Gelu" && writer != nullptr &&
        speller_.precision == Precision::Float16 && fuses_activation(*writer)) {
      operands[0] = unfused(speller_, operands[0]);
    }
    return speller_.apply_like(node, std::move(operands), shape);
  }

  void join(const Node& node, Folded& result) {
    const Index channels = speller_.size(node.outputs[0], 1);
    std::vector<TensorId> parts;
    result.order.clear();
    Index first = 0;
    for (const TensorId id : node.inputs) {
      const Folded part = enter(id);
      const Index own = speller_.size(id, 1);
      for (const Index place : part.order)
        result.order.push_back((place / own * channels) + first + (place % own));
      parts.push_back(part.tensor);
      first += own;
    }
    result.tensor = speller_.concat(parts, 1);
  }

  /// Take phase `p` of a column of a Conv's output, or of a ConvTranspose's input. Tap `k` connects
  /// it to bin `p * stride - pad + k * dilation` of the other tensor, counted from the start of
  /// that tensor's column `column * stride`.
  TensorId convolve(const Node& node) {
    const bool is_transposed = node.op == "ConvTranspose";
    std::vector<Slide> slides = slides_of(speller_.source, node).value();
    TensorId input = node.inputs[0];
    if (const auto zeros = zeros_ahead_of(speller_, node)) {
      input = speller_.cover(input, {"Pad"})->inputs[0];
      for (const Index axis : {2, 3}) slides[axis - 2].pad_before += (*zeros)[axis].first;
    }
    const Folded x = enter(input);
    const Slide along = slides[axis_ - 2];
    Slide across = slides[other_axis() - 2];
    const auto bin_of = [&](Index phase, Index tap) {
      return (phase * along.stride) - along.pad_before + (tap * along.dilation);
    };
    const Index first = floor_div(bin_of(0, 0), phases_);
    const Index width = floor_div(bin_of(phases_ - 1, along.kernel - 1), phases_) - first + 1;
    // The provider takes no dilation on a ConvTranspose.
    const Index gap = is_transposed ? across.dilation : 1;
    const Index height = ((across.kernel - 1) * gap) + 1;

    const Shape filter = speller_.shape(node.inputs[1]);
    const Shape output = folded_shape(node.outputs[0]);
    const Index strided = filter.at(0);
    const Index reached = speller_.size(is_transposed ? node.outputs[0] : input, 1);
    const Shape shape{phases_ * strided, phases_ * reached, height, width};
    if (element_count(shape) > kMostWrittenWeights || reached % filter.at(1) != 0 ||
        strided % (reached / filter[1]) != 0 ||
        strided != speller_.size(is_transposed ? input : node.outputs[0], 1)) {
      return kNoTensor;
    }
    Shape channel_of(x.order.size());
    for (Index channel = 0; channel < std::ssize(x.order); ++channel)
      channel_of[x.order[channel]] = channel;
    const std::vector<float> values = speller_.values(node.inputs[1]);
    const Index per_group = strided / (reached / filter[1]);
    const Index taps = filter.at(2) * filter.at(3);
    std::vector<float> weights(element_count(shape));
    for (Index i = 0; i < std::ssize(values); ++i) {
      const Index own = i / taps / filter[1];
      const Index other = (own / per_group * filter[1]) + (i / taps % filter[1]);
      const std::array<Index, 2> tap{i % taps / filter[3], i % filter[3]};
      for (Index phase = 0; phase < phases_; ++phase) {
        const Index bin = bin_of(phase, tap.at(axis_ - 2));
        Index row = (phase * strided) + own;
        Index depth = (floor_mod(bin, phases_) * reached) + other;
        Index& of_input = is_transposed ? row : depth;
        of_input = channel_of[of_input];
        const Index down = tap.at(other_axis() - 2) * gap;
        weights[(((((row * shape[1]) + depth) * height) + down) * width) + floor_div(bin, phases_) -
                first] = values[i];
      }
    }
    across.kernel = height;
    across.dilation /= gap;
    slides = {across, {.kernel = width, .stride = along.stride, .pad_before = -first}};
    const TensorId kernel = speller_.floats(std::move(weights), shape, input);
    const TensorId bias =
        input_at(node, 2) == kNoTensor ? kNoTensor : for_each_phase(node.inputs[2], {output[1]});
    const Shape sizes{output[2], output[3]};
    return is_transposed ? speller_.convolve_transposed(cleaned(x), kernel, bias, slides, sizes)
                         : speller_.convolve(cleaned(x), kernel, bias, slides, sizes);
  }

  Speller& speller_;
  Index axis_;
  Index phases_;
  std::map<TensorId, Folded> folded_;
};

}  // namespace

std::vector<Group> find_thin_chains(const Speller& speller) {
  const std::vector<Node>& nodes = speller.source.nodes;
  std::vector<bool> is_member(nodes.size());
  Partition chains(nodes.size() + speller.source.tensors.size());
  const auto is_from_chain = [&](TensorId id) {
    return speller.links.producer[id] >= 0 && is_member[speller.links.producer[id]];
  };
  for (Index index = 0; index < std::ssize(nodes); ++index) {
    const Node& node = nodes[index];
    is_member[index] = is_thin_conv(speller, node) ||
                       (follows_a_chain(speller, node) &&
                        std::ranges::any_of(planes_of(speller, node), is_from_chain));
    if (!is_member[index]) continue;
    chains.join(index, std::ssize(nodes) + node.outputs[0]);
    for (const TensorId id : planes_of(speller, node)) chains.join(index, std::ssize(nodes) + id);
  }
  return groups_in(chains, is_member);
}

/// The variants are 2, 4, 8 and 16 phases, along the width and then along the height.
bool write_thin_chain(Speller& speller) {
  const Index variant = speller.variant();
  return ChainWriter(speller, variant < 4 ? 3 : 2, Index{2} << (variant % 4)).write();
}

}  // namespace wavefold
