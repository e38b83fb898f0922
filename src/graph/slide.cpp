#include "graph/slide.h"

#include <algorithm>

#include "graph/operands.h"

namespace wavefold {
namespace {

constexpr Index kLargestStep = Index{1} << 14;
constexpr Index kLargestPadding = Index{1} << 24;

std::optional<Index> along(const Node& node, std::string_view name, Index count, Index position,
                           Index fallback, Index highest) {
  const auto values = attribute<Shape>(node, name, Shape(count, fallback));
  if (std::ssize(values) != count || values[position] < fallback || values[position] > highest) {
    return std::nullopt;
  }
  return values[position];
}

}  // namespace

std::optional<Slide> slide_along(const Graph& graph, const Node& node, const Shape& kernel,
                                 Index axis) {
  const Index spatial = std::ssize(kernel);
  const Index at = axis - 2;
  const auto stride = along(node, "strides", spatial, at, 1, kLargestStep);
  const auto dilation = along(node, "dilations", spatial, at, 1, kLargestStep);
  const auto before = along(node, "pads", 2 * spatial, at, 0, kLargestPadding);
  const auto after = along(node, "pads", 2 * spatial, at + spatial, 0, kLargestPadding);
  const auto extra = along(node, "output_padding", spatial, at, 0, kLargestStep);
  if (!stride || !dilation || !before || !after || !extra) return std::nullopt;
  if (kernel[at] < 1 || kernel[at] > kLargestStep) return std::nullopt;
  Slide slide{kernel[at], *stride, *dilation, *before, *after};

  const Index input = graph.tensors[node.inputs[0]].shape->at(axis);
  const Index output = graph.tensors[node.outputs[0]].shape->at(axis);
  const bool transposed = node.op == "ConvTranspose";
  const Index total = transposed ? ((input - 1) * *stride) + slide.extent() + *extra - output
                                 : ((output - 1) * *stride) + slide.extent() - input;
  const auto mode = attribute<std::string>(node, "auto_pad", "NOTSET");
  // ONNX Runtime leaves the dilation out when it pads a pool, and ONNX's definition does not.
  if (mode.starts_with("SAME") && node.op.ends_with("Pool") && *dilation > 1) return std::nullopt;
  if (mode.starts_with("SAME") || node.attributes.contains("output_shape")) {
    // Runtimes disagree on where a stride that outruns the kernel starts.
    if (total < (transposed ? 0 : -1)) return std::nullopt;
    const Index padding = std::max<Index>(total, 0);
    slide.pad_before = mode == "SAME_UPPER" ? padding / 2 : padding - (padding / 2);
    slide.pad_after = padding - slide.pad_before;
  } else if (mode == "VALID") {
    slide.pad_before = slide.pad_after = 0;
  }
  const Index unread = slide.pad_before + slide.pad_after - total;
  const Index least = attribute<Index>(node, "ceil_mode", 0) != 0 ? 1 - *stride : 0;
  if (transposed ? unread != 0 : unread < least || unread >= *stride) return std::nullopt;
  const bool pads_by_length = mode.starts_with("SAME") || least < 0;
  slide.slack = unread;
  if (pads_by_length && !transposed && *stride > 1) slide.slack.reset();
  return slide;
}

std::optional<std::vector<Slide>> slides_of(const Graph& graph, const Node& node) {
  const Shape& filter = shape_or_empty(graph, input_at(node, 1));
  const Shape kernel = filter.size() > 2 ? Shape(filter.begin() + 2, filter.end())
                                         : attribute<Shape>(node, "kernel_shape", {});
  const std::size_t rank = kernel.size() + 2;
  if (kernel.empty() || kernel.size() > 2 || node.outputs.empty() ||
      shape_or_empty(graph, input_at(node, 0)).size() != rank ||
      shape_or_empty(graph, node.outputs[0]).size() != rank) {
    return std::nullopt;
  }
  std::vector<Slide> slides;
  for (Index axis = 2; axis < std::ssize(kernel) + 2; ++axis) {
    const auto slide = slide_along(graph, node, kernel, axis);
    if (!slide) return std::nullopt;
    slides.push_back(*slide);
  }
  return slides;
}

}  // namespace wavefold
