#include "htp/habits.h"

#include <algorithm>

#include "graph/ops.h"
#include "htp/chips.h"

namespace wavefold {

bool fills_tile_rows(Index length) { return length % kTileHeight == 0; }

bool folds_by_itself(const RowConv& conv) {
  const bool is_centred = conv.pad_before == conv.pad_after && 2 * conv.pad_before == conv.reach;
  return is_centred && fills_tile_rows(conv.length) && !conv.resamples && !conv.is_depthwise &&
         !conv.is_quantized;
}

std::optional<RowConv> as_row_conv(const Graph& graph, const Node& node) {
  if (op_named(node.op).family != Family::Convolution || input_at(node, 0) == kNoTensor ||
      input_at(node, 1) == kNoTensor) {
    return std::nullopt;
  }
  const Tensor& input = graph.tensors[node.inputs[0]];
  const auto& filter = graph.tensors[node.inputs[1]].shape;
  if (!input.shape || !filter || filter->size() != input.shape->size()) return std::nullopt;
  if (filter->size() != 3 && (filter->size() != 4 || (*input.shape)[2] > 1)) return std::nullopt;

  const Slides slides(node, std::ssize(*filter) - 2);
  const Index axis = std::ssize(*filter) - 3;
  RowConv conv{.reach = (filter->back() - 1) * slides.dilation(axis),
               .pad_before = slides.pad_before(axis),
               .pad_after = slides.pad_after(axis),
               .resamples = node.op != "Conv" || slides.stride(axis) > 1,
               .is_depthwise = attribute<Index>(node, "group", 1) > 1 && (*filter)[1] == 1,
               .is_quantized = input.quantization.has_value()};
  if (attribute<std::string>(node, "auto_pad", "").starts_with("SAME")) {
    conv.pad_before = conv.reach / 2;
    conv.pad_after = conv.reach - conv.pad_before;
  }
  const Index growth = conv.pad_before + conv.pad_after - conv.reach;
  conv.length = node.op == "Conv" ? ceil_div(input.shape->back() + growth, slides.stride(axis))
                                  : ((input.shape->back() - 1) * slides.stride(axis)) + 1 - growth;
  return conv;
}

bool folds_by_itself(const Graph& graph, const Node& node) {
  const auto conv = as_row_conv(graph, node);
  return conv && folds_by_itself(*conv);
}

double long_max_pool_microseconds(const Graph& graph, const Node& node) {
  // These figures were observed on SA8255, for 257 to 508 samples and 8 to 512 channels.
  constexpr Index kLongestFastPool = 256;
  constexpr Index kChannelsAtOnce = 256;
  constexpr double kPerSample = 89;
  if ((!is_op(node, "GlobalMaxPool") && !is_op(node, "MaxPool")) || input_at(node, 0) == kNoTensor)
    return 0;
  const Shape input = graph.tensors[node.inputs[0]].shape.value_or(Shape());
  if (input.size() < 3 || element_count(input) != input[0] * input[1] * input.back()) return 0;
  const Index length = input.back();
  const bool is_whole =
      node.op != "MaxPool" || element_count(attribute<Shape>(node, "kernel_shape", {})) == length;
  if (!is_whole || (fills_tile_rows(length) ? length / kTileHeight : length) <= kLongestFastPool)
    return 0;
  return kPerSample * static_cast<double>(input[0] * length * ceil_div(input[1], kChannelsAtOnce));
}

bool fuses_activation(const RowConv& conv) {
  constexpr Index kLongestUncut = 1024;
  return !folds_by_itself(conv) && (fills_tile_rows(conv.length) || conv.length <= kLongestUncut);
}

bool fuses_activation(const Node& writer) {
  return writer.op == "Add" || (writer.op == "Conv" && attribute<Index>(writer, "group", 1) == 1);
}

}  // namespace wavefold
