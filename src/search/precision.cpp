#include "search/precision.h"

#include <algorithm>

#include "graph/graph.h"
#include "htp/chips.h"

namespace wavefold {
namespace {

/// A model counts as quantized once a convolution is. A QuantizeLinear elsewhere, such as on an
/// output, leaves the convolutions to be quantized afterwards.
bool has_quantized_conv(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    const auto is_quantized = [&](std::size_t position) {
      const TensorId id = input_at(node, position);
      return id != kNoTensor && graph.tensors[id].quantization;
    };
    return is_op(node, "QLinearConv") ||
           (node.op.starts_with("Conv") && is_quantized(0) && is_quantized(1));
  });
}

}  // namespace

Precision planned_precision(const Graph& graph, const Options& options) {
  return has_quantized_conv(graph) ? Precision::Float16
                                   : precision_on(find_chip(options.soc), options.precision);
}

bool has_where(const Options& options, Precision planned) {
  return !find_chip(options.soc).lacks(kFloatWhere) || planned != Precision::Float16;
}

}  // namespace wavefold
