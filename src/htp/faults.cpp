#include "htp/faults.h"

#include <algorithm>

#include "graph/operands.h"
#include "graph/ops.h"
#include "graph/quantization.h"
#include "htp/chips.h"
#include "htp/habits.h"
#include "htp/remedies.h"
#include "htp/sums.h"

namespace wavefold {
namespace {

/// A Conv or a pool whose input and kernel have one or two spatial axes.
struct Sliding {
  Shape input;
  Shape kernel;
  Slides slides;

  [[nodiscard]] Index reach(Index axis) const { return (kernel[axis] - 1) * slides.dilation(axis); }
};

std::optional<Sliding> sliding(const Surroundings& around, const Node& node, std::string_view op) {
  if (node.op != op) return std::nullopt;
  const Shape& input = shape_or_empty(around.graph, input_at(node, 0));
  const Shape& filter = shape_or_empty(around.graph, input_at(node, 1));
  Shape kernel = filter.size() > 2 ? Shape(filter.begin() + 2, filter.end())
                                   : attribute<Shape>(node, "kernel_shape", {});
  if (kernel.empty() || kernel.size() > 2 || kernel.size() + 2 != input.size()) return std::nullopt;
  const Slides slides(node, std::ssize(kernel));
  return Sliding{input, std::move(kernel), slides};
}

/// The first spatial axis on which `is_hit` holds.
template <typename Test>
std::optional<Index> axis_where(const std::optional<Sliding>& op, Test is_hit) {
  for (Index axis = 0; op && axis < std::ssize(op->kernel); ++axis) {
    if (is_hit(*op, axis)) return axis;
  }
  return std::nullopt;
}

bool is_fused(const Surroundings& around, const Node& node) {
  const TensorId x = input_at(node, 0);
  const Node* writer = x == kNoTensor ? nullptr : around.producer(x);
  if (writer == nullptr || around.graph.tensors[x].quantization) return false;
  return around.precision == Precision::Float16 && fuses_activation(*writer);
}

bool fused_squashing(const Surroundings& around, const Node& node) {
  return node.op != "Gelu" && op_named(node.op).has(kLosesByFusion) && is_fused(around, node);
}

bool fused_gelu(const Surroundings& around, const Node& node) {
  return node.op == "Gelu" && is_fused(around, node) &&
         !folds_by_itself(around.graph, *around.producer(node.inputs[0]));
}

bool padding_beyond_kernel(const Surroundings& around, const Node& node) {
  const auto is_hit = [](const Sliding& conv, Index axis) {
    return padding_outruns_kernel(
        std::max(conv.slides.pad_before(axis), conv.slides.pad_after(axis)), conv.reach(axis));
  };
  return axis_where(sliding(around, node, "Conv"), is_hit).has_value();
}

/// The compiler moves an undilated kernel's start back to a tile's border, and computes garbage if
/// the move is longer than the kernel's reach. Each phase of a ConvTranspose counts as an undilated
/// kernel whose padding equals its reach.
std::optional<Index> axis_starting_too_far_back(const Surroundings& around, const Node& node) {
  const bool is_transposed = node.op == "ConvTranspose";
  const auto op = sliding(around, node, is_transposed ? "ConvTranspose" : "Conv");
  return axis_where(op, [&](const Sliding& conv, Index axis) {
    const Index reach = conv.reach(axis) / (is_transposed ? conv.slides.stride(axis) : 1);
    if (reach == 0 || conv.slides.dilation(axis) > 1) return false;
    const Index padding = is_transposed ? reach : conv.slides.pad_before(axis);
    const bool is_width = axis + 1 == std::ssize(conv.kernel);
    const auto& grid = around.graph.tensors[node.inputs[0]].quantization;
    const Index tile = is_width ? tile_width(grid, around.precision) : kTileHeight;
    const Offsets offsets = around.offsets.along(node.inputs[0], axis + 2);
    for (Index offset = 0; offset < std::ssize(offsets); ++offset) {
      const Index back = floor_mod(padding - offset, tile);
      if (offset % tile != 0 && offsets.test(offset) && back > reach) return true;
    }
    return false;
  });
}

bool kernel_on_unaligned_slice(const Surroundings& around, const Node& node) {
  return axis_starting_too_far_back(around, node).has_value();
}

void realign_input(Builder& builder, const Surroundings& around, Node& node) {
  node.inputs[0] =
      realigned(builder, node.inputs[0], *axis_starting_too_far_back(around, node) + 2);
}

/// The padding before and after an axis, or zeros unless `pad` is a Pad in constant mode.
std::pair<Index, Index> constant_padding(const Surroundings& around, const Node* pad, Index axis) {
  if (pad == nullptr || pad->op != "Pad" || input_at(*pad, 3) != kNoTensor ||
      attribute<std::string>(*pad, "mode", "constant") != "constant") {
    return {};
  }
  const Shape pads = integers_of(around.graph, input_at(*pad, 1)).value_or(Shape());
  const Index rank = std::ssize(pads) / 2;
  if (axis < 0) axis += rank;
  if (axis < 0 || axis >= rank) return {};
  return {std::max<Index>(pads[axis], 0), std::max<Index>(pads[axis + rank], 0)};
}

bool is_padded_along(const Surroundings& around, TensorId id, Index axis) {
  return id != kNoTensor &&
         constant_padding(around, around.producer(id), axis) != std::pair<Index, Index>();
}

bool joined_pad(const Surroundings& around, const Node& node) {
  return node.op == "Concat" && std::ranges::any_of(node.inputs, [&](TensorId id) {
           return is_padded_along(around, id, attribute<Index>(node, "axis", 0));
         });
}

void write_padding_again(Builder& builder, const Surroundings& around, Node& node) {
  const auto axis = attribute<Index>(node, "axis", 0);
  for (TensorId& part : node.inputs) {
    if (!is_padded_along(around, part, axis)) continue;
    const Node pad = *around.producer(part);
    const auto [before, after] = constant_padding(around, &pad, axis);
    part = padded_twice(builder, pad.inputs[0], axis, before, after, input_at(pad, 2));
  }
}

bool unaligned_pad(const Surroundings& around, const Node& node) {
  if (node.op == "Where") return false;
  return std::ranges::any_of(node.inputs, [&](TensorId id) {
    const Shape& shape = shape_or_empty(around.graph, id);
    const Index width = std::ssize(shape) - 1;
    return (width == 2 || width == 3) && !is_quantize(node) && !is_dequantize(node) &&
           is_padded_along(around, id, width) &&
           is_unaligned(around.offsets.along(around.producer(id)->inputs[0], width));
  });
}

bool reshaped_padded_conv(const Surroundings& around, const Node& node) {
  if (node.op != "Reshape") return false;
  const Node* conv = origin_of(around.producer, input_at(node, 0));
  if (conv == nullptr || !is_unfolded_padded_conv(around.graph, *conv)) return false;
  const auto long_axes = [](const Shape& shape) {
    return std::ranges::count_if(shape, [](Index size) { return size != 1; });
  };
  const Shape& signal = shape_or_empty(around.graph, conv->inputs[0]);
  const Shape rows = integers_of(around.graph, input_at(node, 1)).value_or(Shape());
  if (signal.size() <= 2 || long_axes({signal.begin() + 2, signal.end()}) != 1) return false;
  if (rows.size() == 4) return long_axes({rows.begin() + 1, rows.end()}) == 3;
  // The compiler treats a tensor of fewer than 4 axes as a row, so a Reshape to fewer axes turns a
  // channel-last column into a row.
  const Shape& from = shape_or_empty(around.graph, node.inputs[0]);
  const Node* last = around.producer(node.inputs[0]);
  return rows.size() < 4 && signal.size() == 4 && signal[2] > 1 && last != nullptr &&
         attribute<Shape>(*last, "perm", {}) == kChannelsLast && from.size() == 4 && from[3] > 1 &&
         shape_or_empty(around.graph, node.outputs[0]).size() > 1 &&
         shape_or_empty(around.graph, node.outputs[0]).back() == from[3];
}

bool lone_depthwise_tap(const Surroundings& around, const Node& node) {
  const auto conv = sliding(around, node, "Conv");
  if (!conv || conv->kernel != Shape{1, 1} || attribute<Index>(node, "group", 1) == 1) return false;
  const auto& grid = around.graph.tensors[node.inputs[0]].quantization;
  return grid && element_bytes(grid->stored) == 1 && conv->input[3] < kTileHeight &&
         conv->input[2] > kTileHeight && conv->input[2] % kTileHeight != 0;
}

bool pad_ahead_of_max_pool(const Surroundings& around, const Node& node) {
  const Node* last = node.op == "MaxPool" ? origin_of(around.producer, input_at(node, 0)) : nullptr;
  return last != nullptr && last->op == "Pad" &&
         attribute<std::string>(*last, "mode", "constant") == "constant";
}

void copy_input(Builder& builder, const Surroundings& /*around*/, Node& node) {
  node.inputs[0] = copied(builder, node.inputs[0], 3);
}

bool halo_beyond_own_row(const Surroundings& around, const Node& node) {
  const auto conv = as_row_conv(around.graph, node);
  return conv && folds_by_itself(*conv) && halo_outruns_folded_row(conv->length, conv->pad_before);
}

bool row_within_its_halo(const Surroundings& around, const Node& node) {
  const auto conv = sliding(around, node, "Conv");
  if (!conv || conv->kernel.size() != 2 || conv->kernel[0] > 1 || conv->input[2] == 1) return false;
  const Index width =
      conv->input[3] + conv->slides.pad_before(1) + conv->slides.pad_after(1) - conv->reach(1);
  return row_is_within_halo(width, conv->reach(1) / 2, 1);
}

bool large_folded_transpose(const Surroundings& around, const Node& node) {
  if (node.op != "Conv") return false;
  const Shape& shape = shape_or_empty(around.graph, input_at(node, 0));
  if (shape.size() != 4 || std::min(shape[2], shape[3]) == 1) return false;
  const Node* fold = around.producer(node.inputs[0]);
  return fold != nullptr && fold->op == "Reshape" && around.producer(fold->inputs[0]) == nullptr &&
         is_slow_to_transpose_folded(element_count(shape));
}

bool overpadded_average(const Surroundings& around, const Node& node) {
  const auto is_hit = [&](const Sliding& pool, Index axis) {
    const bool counts_padding = attribute<Index>(node, "count_include_pad", 0) != 0;
    return pool.slides.stride(axis) == 1 && (pool.slides.pad_after(axis) > 0 ||
                                             (pool.slides.pad_before(axis) > 0 && !counts_padding));
  };
  return axis_where(sliding(around, node, "AveragePool"), is_hit).has_value();
}

/// Detected at the QuantizeLinear after the convolution, because that node has the output's scale.
bool vanishing_factor(const Surroundings& around, const Node& node) {
  const Node* conv = is_quantize(node) ? around.producer(input_at(node, 0)) : nullptr;
  if (conv == nullptr || op_of(*conv).family != Family::Convolution || conv->inputs.size() < 2 ||
      conv->outputs[0] != node.inputs[0] || node.outputs.empty()) {
    return false;
  }
  const auto& input = around.graph.tensors[conv->inputs[0]].quantization;
  const auto& weights = around.graph.tensors[conv->inputs[1]].quantization;
  const auto output = quantization_of(around.graph, node);
  return input && weights && output && element_bytes(input->stored) == 2 &&
         element_bytes(weights->stored) == 1 &&
         input->scales[0] * std::ranges::min(weights->scales) < kLeastFactor * output->scales[0];
}

/// Checks the QuantizeLinear after the sum, because that node has the output's scale.
bool long_sum(const Surroundings& around, const Node& node) {
  const Node* sum = is_quantize(node) ? around.producer(input_at(node, 0)) : nullptr;
  const Index terms = sum != nullptr ? terms_summed_by(around.graph, *sum) : 0;
  if (terms == 0 || input_at(*sum, 0) == kNoTensor || node.outputs.empty()) return false;
  const auto& input = around.graph.tensors[sum->inputs[0]].quantization;
  const auto output = quantization_of(around.graph, node);
  if (!input || !output || element_bytes(input->stored) != 2) return false;
  const float divisor = sum->op == "ReduceMean" ? static_cast<float>(terms) : 1;
  return terms > kLongestSum || (sum->op.starts_with("Reduce") &&
                                 input->scales[0] < kLeastSumFactor * divisor * output->scales[0]);
}

bool wide_weights_in_long_kernel(const Surroundings& around, const Node& node) {
  if (!spoils_16_bit_weights(around.graph, node)) return false;
  const auto& grid = around.graph.tensors[node.inputs[1]].quantization;
  return grid && element_bytes(grid->stored) == 2;
}

bool broadcast_ahead_of_norm(const Surroundings& around, const Node& node) {
  return !broadcasts_ahead_of_norm(around.graph, around.producer, node).empty();
}

bool tanh_on_16_samples(const Surroundings& around, const Node& node) {
  return !spoiled_tanh_factors(around.graph, around.producer, node).empty();
}

void copy_tanh(Builder& builder, const Surroundings& around, Node& node) {
  copy_inputs(builder, node, spoiled_tanh_factors(around.graph, around.producer, node));
}

using enum Harm;

constexpr auto kFaults = std::to_array<Fault>({
    {"fused_squashing", Imprecise,
     "loses up to 35 dB in a Tanh or a Sigmoid that it merges into a Conv or an Add",
     "A LeakyRelu of slope 1 goes between them", fused_squashing},
    {"fused_gelu", Imprecise, "loses 15 dB in a GELU that it merges into a Conv or an Add",
     "Such a GELU is many times faster, so it stays merged where the source's was, and in one "
     "more for every five of those",
     fused_gelu},
    {"padding_beyond_kernel", WrongResults,
     "miscomputes a convolution whose padding is longer than its kernel reaches",
     "The convolution gets an exact halo, and no padding", padding_beyond_kernel},
    {"kernel_on_unaligned_slice", WrongResults,
     "miscomputes a short kernel on a slice that starts inside a tile",
     "A Where copies the slice to a tile's border first", kernel_on_unaligned_slice, realign_input},
    {"unaligned_pad", WrongResults,
     "can leave stale samples in a Pad whose input starts inside a tile",
     "A Where writes the padding again", unaligned_pad},
    {"joined_pad", WrongResults,
     "can leave stale samples in a Pad whose output is joined along the same axis",
     "A Where writes the padding again", joined_pad, write_padding_again},
    {"reshaped_padded_conv", WrongResults,
     "moves a Reshape into rows, or of a column into a row, ahead of the padded convolution before "
     "it",
     "A Pad and a Slice, or a Transpose, go between them", reshaped_padded_conv},
    {"lone_depthwise_tap", WrongResults, "miscomputes one 8-bit depthwise tap down a column",
     "The kernel gets a second tap, of zero", lone_depthwise_tap},
    {"halo_beyond_own_row", WrongResults,
     "miscomputes a convolution that it folds by itself, if the padding is over an eighth of the "
     "length",
     "The row gets a length that 8 does not divide, or the signal other rows", halo_beyond_own_row},
    {"overpadded_average", WrongResults,
     "can miscompute an AveragePool of stride 1 with this padding",
     "Inside a region it becomes a convolution", overpadded_average},
    {"vanishing_factor", WrongResults,
     "miscomputes a w8a16 convolution if the input's scale times a weight's is below 2^-24 of the "
     "output's",
     "`--quantize` writes no such scale", vanishing_factor, nullptr, true},
    {"long_sum", WrongResults,
     "can overflow in a sum or a mean of tens of thousands of 16-bit values",
     "`--quantize` writes it as several shorter ones", long_sum, nullptr, true},
    {"wide_weights_in_long_kernel", WrongResults,
     "keeps only about 30 dB in a dilated convolution, or one of over 8 taps, with 16-bit weights",
     "The taps are gathered, and `--quantize` writes such weights as two 8-bit halves",
     wide_weights_in_long_kernel},
    {"broadcast_ahead_of_norm", WrongResults,
     "miscomputes a layer norm behind an Add or a Mul whose operand repeats along the batch",
     "The operand is repeated beforehand", broadcast_ahead_of_norm},
    {"tanh_on_16_samples", WrongResults,
     "miscomputes a product with a 16-bit Tanh on exactly 16 samples",
     "A Pad and a Slice go between them", tanh_on_16_samples, copy_tanh},
    {"pad_ahead_of_max_pool", NoCompile,
     "can refuse a MaxPool after ONNX Runtime has merged the Pad ahead of it",
     "A Slice goes between them", pad_ahead_of_max_pool, copy_input},
    {"row_within_its_halo", NoCompile, "fails on some rows that are no longer than their halo",
     "Such rows get gathered taps", row_within_its_halo},
    {"large_folded_transpose", NoCompile,
     "can take many minutes over the Transpose of a large input that is already in rows",
     "An input of over 2^20 elements is transposed before it is folded", large_folded_transpose},
});

}  // namespace

std::span<const Fault> all_faults() { return kFaults; }

std::vector<FoundFault> find_faults(const Graph& graph, Precision precision) {
  const Links links(graph);
  SliceOffsets offsets;
  const Surroundings around{graph, producer_in(graph, links), offsets, precision};
  std::vector<FoundFault> found;
  for (std::int32_t index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (is_constant(graph, node)) continue;
    for (const Fault& fault : kFaults) {
      if (fault.shows_in(around, node)) found.push_back({&fault, index});
    }
    offsets.follow(graph, node);
  }
  return found;
}

std::vector<FoundFault> find_miscomputed(const Graph& graph, Precision precision) {
  std::vector<FoundFault> found = find_faults(graph, precision);
  std::erase_if(found, [](const FoundFault& each) { return each.fault->harm != WrongResults; });
  return found;
}

void avoid_faults(Builder& builder, Precision precision) {
  builder.set_guard([precision](Builder& guarded, Node& node) {
    const Surroundings around{guarded.graph(), [&](TensorId id) { return guarded.producer(id); },
                              guarded.offsets(), precision};
    for (const Fault& fault : kFaults) {
      if (fault.avoid != nullptr && fault.shows_in(around, node))
        fault.avoid(guarded, around, node);
    }
  });
}

}  // namespace wavefold
