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

bool fuses_activation(const RowConv& conv) {
  constexpr Index kLongestUncut = 1024;
  return !folds_by_itself(conv) && (fills_tile_rows(conv.length) || conv.length <= kLongestUncut);
}

bool fuses_activation(const Node& writer) {
  return writer.op == "Add" || (writer.op == "Conv" && attribute<Index>(writer, "group", 1) == 1);
}

}  // namespace wavefold
