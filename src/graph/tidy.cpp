#include "graph/tidy.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "graph/builder.h"
#include "graph/quantization.h"

namespace wavefold {
namespace {

/// An AveragePool along one axis, with its padding spelled out.
struct Average {
  Index axis;  ///< Among the spatial ones.
  Index kernel;
  Index stride;
  Index before;
  Index after;     ///< As stated. With ceil_mode the last window may reach further.
  Index overhang;  ///< How far the last window reaches past the signal.
};

std::optional<Average> as_average(const Graph& graph, const Node& node) {
  if (!is_op(node, "AveragePool") || input_at(node, 0) == kNoTensor || node.outputs.size() != 1 ||
      node.outputs[0] == kNoTensor) {
    return std::nullopt;
  }
  const auto& input = graph.tensors[node.inputs[0]].shape;
  const auto& output = graph.tensors[node.outputs[0]].shape;
  const auto kernel = attribute<Shape>(node, "kernel_shape", {});
  if (!input || !output || kernel.empty() || kernel.size() > 2 ||
      input->size() != kernel.size() + 2 || output->size() != input->size()) {
    return std::nullopt;
  }
  const Index axis = kernel.size() == 2 && (*input)[2] == 1 ? 1 : 0;
  const Index length = (*input)[axis + 2];
  const Slides slides(node, std::ssize(kernel));
  const bool is_1d = kernel.size() == 1 ||
                     (kernel[1 - axis] == 1 && (*input)[3 - axis] == 1 && (*output)[3 - axis] == 1);
  if (!is_1d || kernel[axis] < 2 || kernel[axis] > length || slides.dilation(axis) > 1)
    return std::nullopt;
  Average pool{
      axis, kernel[axis], slides.stride(axis), slides.pad_before(axis), slides.pad_after(axis), 0};
  const Index excess = (((*output)[axis + 2] - 1) * pool.stride) + pool.kernel - length;
  if (const auto mode = attribute<std::string>(node, "auto_pad", ""); mode.starts_with("SAME")) {
    if (excess < 0) return std::nullopt;
    pool.before = mode == "SAME_UPPER" ? excess / 2 : excess - (excess / 2);
    pool.after = excess - pool.before;
  }
  pool.overhang = excess - pool.before;
  const bool has_empty_window = std::max(pool.before, pool.overhang) >= pool.kernel;
  return has_empty_window || pool.overhang <= -pool.stride ? std::nullopt : std::optional(pool);
}

/// A depthwise convolution divides every window by the kernel's size. A factor for each output
/// sample corrects those that the pool divides by fewer.
void write_as_convolution(Builder& builder, const Node& node, const Average& pool) {
  const Shape input = builder.shape(node.inputs[0]);
  const Shape output = builder.shape(node.outputs[0]);
  const Index axes = std::ssize(input) - 2;
  const auto along_time = [&](Index value, Index across) {
    Shape values(axes, across);
    values[pool.axis] = value;
    return values;
  };
  const auto joined = [](Shape first, const Shape& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  };
  const auto size = static_cast<float>(pool.kernel);
  const Weights weights = float_weights(std::vector(input[1] * pool.kernel, 1 / size),
                                        joined({input[1], 1}, along_time(pool.kernel, 1)));
  const Shape pads =
      joined(along_time(pool.before, 0), along_time(std::max<Index>(pool.overhang, 0), 0));
  const TensorId sums =
      builder.compute({.op = "Conv",
                       .inputs = {node.inputs[0], builder.constant(weights, ElementType::Float32)},
                       .attributes = {{"kernel_shape", along_time(pool.kernel, 1)},
                                      {"strides", along_time(pool.stride, 1)},
                                      {"pads", pads},
                                      {"group", input[1]}}},
                      output);

  const bool counts_padding = attribute<Index>(node, "count_include_pad", 0) != 0;
  const Index lowest = counts_padding ? -pool.before : 0;
  const Index end = input[pool.axis + 2] + (counts_padding ? pool.after : 0);
  std::vector<float> factors(output[pool.axis + 2]);
  for (Index t = 0; t < std::ssize(factors); ++t) {
    const Index start = (t * pool.stride) - pool.before;
    factors[t] =
        size / static_cast<float>(std::min(start + pool.kernel, end) - std::max(start, lowest));
  }
  if (std::ranges::count(factors, 1.0F) == std::ssize(factors)) return;
  const Shape shape = joined({1, 1}, along_time(std::ssize(factors), 1));
  const TensorId factor =
      builder.constant(float_weights(std::move(factors), shape), ElementType::Float32);
  builder.compute({.op = "Mul", .inputs = {sums, factor}}, output);
}

/// The grid of a QLinearConv's operand, whose scale and zero point are inputs `at` and `at + 1`.
std::optional<Quantization> grid_at(const Graph& graph, const Node& node, std::size_t at) {
  if (input_at(node, at) == kNoTensor || input_at(node, at + 1) == kNoTensor) return std::nullopt;
  const Tensor& scale = graph.tensors[node.inputs[at]];
  const ElementType stored = graph.tensors[node.inputs[at + 1]].type;
  auto zero_points = integers_of(graph, node.inputs[at + 1]);
  if (!scale.data || scale.type != ElementType::Float32 || !zero_points || zero_points->empty() ||
      element_bytes(stored) != 1) {
    return std::nullopt;
  }
  Quantization grid{.stored = stored, .scales = to_floats({.data = scale.data})};
  // Before this opset only ONNX Runtime's own DequantizeLinear takes a scale for each channel.
  constexpr Index kOpsetWithAxis = 13;
  if (grid.scales.size() > 1 && graph.opset < kOpsetWithAxis) grid.domain = "com.microsoft";
  zero_points->resize(grid.scales.size(), Index{zero_points->front()});
  grid.zero_points.assign(zero_points->begin(), zero_points->end());
  return grid;
}

/// Writes nothing, and gives false, unless its weights and scales are constants that fit.
bool write_as_qdq(Builder& builder, const Node& node) {
  constexpr std::size_t kWeights = 3;
  constexpr std::size_t kOutputScale = 6;
  constexpr std::size_t kBias = 8;
  const Graph& graph = builder.graph();
  const auto input = grid_at(graph, node, 1);
  const auto kernel = grid_at(graph, node, kWeights + 1);
  const auto output = grid_at(graph, node, kOutputScale);
  const auto stored = [&](std::size_t at, const Quantization& grid) -> std::optional<Weights> {
    const TensorId id = input_at(node, at);
    if (id == kNoTensor || !graph.tensors[id].data || graph.tensors[id].type != grid.stored)
      return std::nullopt;
    const Shape& shape = *graph.tensors[id].shape;
    if (shape.empty() || (grid.scales.size() != 1 && std::ssize(grid.scales) != shape[0]))
      return std::nullopt;
    return Weights{grid.stored, shape, graph.tensors[id].data, grid, "#" + std::to_string(id)};
  };
  if (!input || !kernel || !output || input->scales.size() != 1 || output->scales.size() != 1 ||
      node.outputs.size() != 1 || !graph.tensors[node.inputs[0]].shape ||
      !graph.tensors[node.outputs[0]].shape) {
    return false;
  }
  Quantization sums{.stored = ElementType::Int32,
                    .scales = kernel->scales,
                    .zero_points = std::vector<std::int32_t>(kernel->scales.size()),
                    .domain = kernel->domain};
  for (float& scale : sums.scales) scale *= input->scales[0];
  const auto weights = stored(kWeights, *kernel);
  const auto bias = stored(kBias, sums);
  if (!weights || (!bias && input_at(node, kBias) != kNoTensor)) return false;

  constexpr ElementType kReal = ElementType::Float32;
  Node conv{.op = "Conv",
            .inputs = {builder.convert("DequantizeLinear", node.inputs[0], *input, kReal),
                       builder.constant(*weights, kReal)},
            .attributes = node.attributes};
  if (bias) conv.inputs.push_back(builder.constant(*bias, kReal));
  builder.convert("QuantizeLinear",
                  builder.compute(std::move(conv), builder.shape(node.outputs[0])), *output,
                  output->stored);
  return true;
}

/// Appends other nodes for `node`, the last of which gives its output. Says what they are, or else
/// gives an empty text.
std::string respell(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  if (is_op(node, "QLinearConv"))
    return write_as_qdq(builder, node) ? "written as a Conv between Q and DQ" : "";
  const Tensor& input = graph.tensors[node.inputs[0]];
  if (input.type != ElementType::Float32 || input.quantization) return "";
  write_as_convolution(builder, node, *as_average(graph, node));
  return "written as a convolution";
}

/// Whether it is a constant whose every byte is zero, or else whether none is.
bool is_all(const Tensor& tensor, bool zero) {
  if (!tensor.data) return false;
  const Bytes bytes = tensor.data();
  return std::ranges::all_of(bytes.view, [&](std::byte b) { return (b == std::byte{0}) == zero; });
}

/// For each node: whether it is an Expand whose readers would all broadcast its input by
/// themselves.
std::vector<bool> needless_expands(const Graph& graph, const Links& links) {
  const auto is_expanded = [&](TensorId id) {
    return links.producer[id] >= 0 && is_op(graph.nodes[links.producer[id]], "Expand");
  };
  const auto broadcasts = [&](std::int32_t index) {
    const Node& reader = graph.nodes[index];
    const auto is_it = [&](std::string_view op) { return is_op(reader, op); };
    return std::ranges::any_of(std::array{"Add", "Sub", "Mul", "Div"}, is_it) &&
           std::ranges::any_of(reads_of(reader), [&](TensorId id) {
             const auto& shape = graph.tensors[id].shape;
             return !is_expanded(id) && shape && shape == graph.tensors[reader.outputs[0]].shape;
           });
  };
  std::vector<bool> needless;
  needless.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    needless.push_back(is_op(node, "Expand") && node.outputs.size() == 1 &&
                       node.outputs[0] != kNoTensor &&
                       std::ranges::all_of(links.readers[node.outputs[0]], broadcasts));
  }
  return needless;
}

}  // namespace

TensorId passed_on(const Graph& graph, const Node& node) {
  if (!node.domain.empty() || node.outputs.size() != 1 || node.outputs[0] == kNoTensor ||
      input_at(node, 0) == kNoTensor || input_at(node, 1) == kNoTensor ||
      is_constant(graph, node)) {
    return kNoTensor;
  }
  const auto operand = [&](std::size_t position) -> const Tensor& {
    return graph.tensors[node.inputs[position]];
  };
  TensorId input = kNoTensor;
  if (node.op == "Expand" || node.op == "Tile" || (node.op == "Pad" && is_all(operand(1), true)))
    input = node.inputs[0];
  if (node.op == "Where" && is_all(operand(0), false)) input = node.inputs[1];
  if (node.op == "Where" && is_all(operand(0), true)) input = input_at(node, 2);
  const auto& shape = graph.tensors[node.outputs[0]].shape;
  return input != kNoTensor && shape && graph.tensors[input].shape == shape ? input : kNoTensor;
}

bool is_padded_average(const Graph& graph, const Node& node) {
  const auto pool = as_average(graph, node);
  return pool && (pool->before > 0 || pool->overhang > 0);
}

std::vector<Respelling> tidy(Graph& graph, const std::vector<bool>& left_alone) {
  const Links links(graph);
  // Outputs, and tensors that a subgraph reads, are found by name, so they cannot be replaced.
  std::vector<bool> is_named = links.is_output;
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.captures) is_named[id] = true;
  }
  std::vector<TensorId> replacement(graph.tensors.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  std::vector<Respelling> done;
  const std::vector<bool> is_needless = needless_expands(graph, links);
  std::size_t index = 0;
  for (Node& node : std::exchange(graph.nodes, {})) {
    const bool only_expands = is_needless[index];
    const bool may_change =
        !left_alone[index++] && input_at(node, 0) != kNoTensor && !is_constant(graph, node);
    for (TensorId& id : node.inputs) id = id == kNoTensor ? id : replacement[id];
    const TensorId same = only_expands ? input_at(node, 0) : passed_on(graph, node);
    if (may_change && same != kNoTensor && !is_named[node.outputs[0]]) {
      replacement[node.outputs[0]] = same;
      done.push_back({node.layer, "removed, since it does nothing"});
      continue;
    }
    std::string what;
    if (may_change && (is_op(node, "QLinearConv") || is_padded_average(graph, node))) {
      // A builder of its own, since the output of the last node that it writes is about to change.
      Builder builder(graph, marked_names(graph));
      builder.set_layer(node.layer);
      what = respell(builder, node);
    }
    if (what.empty()) {
      graph.nodes.push_back(std::move(node));
    } else {
      graph.nodes.back().outputs = node.outputs;
      done.push_back({node.layer, std::move(what)});
    }
  }
  annotate_quantization(graph);
  return done;
}

}  // namespace wavefold
