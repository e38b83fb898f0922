#include "graph/graph.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <sstream>

namespace wavefold {
namespace {

bool has_shape(const Graph& graph, TensorId id) {
  return id != kNoTensor && graph.tensors[id].shape && !graph.tensors[id].shape->empty();
}

bool is_quantization_op(const Node& node, std::string_view op) {
  return node.op == op && (node.domain.empty() || node.domain == "com.microsoft");
}

template <typename T>
void print(std::ostream& out, const T& value) {
  out << value << ',';
}

template <typename T>
void print(std::ostream& out, const std::vector<T>& values) {
  for (const T& value : values) print(out, value);
}

void print_tensor(std::ostream& out, const Tensor& tensor) {
  // Small constants are axes, pads, scales and the like, and the compiler's choices depend on them.
  constexpr Index kLargestParameter = 16;
  out << '<' << static_cast<int>(tensor.type) << (tensor.shape ? to_string(*tensor.shape) : "?");
  if (tensor.data) out << 'c';
  if (tensor.data && tensor.shape && element_count(*tensor.shape) <= kLargestParameter) {
    const Bytes bytes = tensor.data();
    for (const std::byte byte : bytes.view) print(out, static_cast<int>(byte));
  }
  out << '>';
}

Shape bounded(const Node& node, std::string_view name, Index count, Index least) {
  constexpr Index kLargest = Index{1} << 24;
  auto values = attribute<Shape>(node, name, {});
  values.resize(count, least);
  for (Index& value : values) value = std::clamp(value, least, kLargest);
  return values;
}

}  // namespace

Slides::Slides(const Node& node, Index axes)
    : strides_(bounded(node, "strides", axes, 1)),
      dilations_(bounded(node, "dilations", axes, 1)),
      pads_(bounded(node, "pads", 2 * axes, 0)) {}

Index element_bytes(ElementType type) {
  switch (type) {
    case ElementType::UInt4:
    case ElementType::Int4:
    case ElementType::UInt8:
    case ElementType::Int8:
    case ElementType::Bool:
      return 1;
    case ElementType::UInt16:
    case ElementType::Int16:
    case ElementType::Float16:
      return 2;
    case ElementType::Float32:
    case ElementType::Int32:
      return 4;
    case ElementType::Int64:
    case ElementType::Float64:
      return 8;
    default:
      return 0;
  }
}

bool is_float(ElementType type) {
  return type == ElementType::Float32 || type == ElementType::Float16;
}

Index element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies<>());
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Index size : shape) text += (text.empty() ? "" : ",") + std::to_string(size);
  return "[" + text + "]";
}

TensorId input_at(const Node& node, std::size_t position) {
  return position < node.inputs.size() ? node.inputs[position] : kNoTensor;
}

bool is_op(const Node& node, std::string_view op) { return node.domain.empty() && node.op == op; }
bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::any_of(ops, [&](std::string_view op) { return is_op(node, op); });
}
bool is_quantize(const Node& node) { return is_quantization_op(node, "QuantizeLinear"); }
bool is_dequantize(const Node& node) { return is_quantization_op(node, "DequantizeLinear"); }

bool is_constant(const Graph& graph, const Node& node) {
  return std::ranges::all_of(
      node.outputs, [&](TensorId id) { return id == kNoTensor || graph.tensors[id].data; });
}

std::vector<TensorId> reads_of(const Node& node) {
  std::vector<TensorId> reads = node.inputs;
  reads.insert(reads.end(), node.captures.begin(), node.captures.end());
  std::erase(reads, kNoTensor);
  return reads;
}

Index macs(const Graph& graph, const Node& node) {
  if (node.outputs.empty() || !has_shape(graph, node.outputs[0])) return 0;
  if (!has_shape(graph, input_at(node, 0)) || !has_shape(graph, input_at(node, 1))) return 0;
  const Shape& input = *graph.tensors[node.inputs[0]].shape;
  const Shape& weight = *graph.tensors[node.inputs[1]].shape;
  const Index outputs = element_count(*graph.tensors[node.outputs[0]].shape);
  const Index filter = element_count(weight) / std::max<Index>(weight[0], 1);
  if (is_op(node, "Conv")) return outputs * filter;
  if (is_op(node, "ConvTranspose")) return element_count(input) * filter;
  if (is_op(node, "MatMul")) return outputs * input.back();
  if (!is_op(node, "Gemm")) return 0;
  return outputs * (attribute<Index>(node, "transA", 0) != 0 ? input.front() : input.back());
}

Links::Links(const Graph& graph)
    : producer(graph.tensors.size(), -1),
      readers(graph.tensors.size()),
      is_output(graph.tensors.size()) {
  for (std::int32_t index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    for (const TensorId id : reads_of(node)) readers[id].push_back(index);
    for (const TensorId id : node.outputs) {
      if (id != kNoTensor) producer[id] = index;
    }
  }
  for (const TensorId id : graph.outputs) is_output[id] = true;
}

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> needed(graph.tensors.size());
  for (const TensorId id : graph.outputs) needed[id] = true;
  std::vector<Node> live;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_needed = [&](TensorId id) { return id != kNoTensor && needed[id]; };
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    for (const TensorId id : reads_of(*node)) needed[id] = true;
    live.push_back(std::move(*node));
  }
  std::ranges::reverse(live);
  graph.nodes = std::move(live);
}

Graph cut_out(const Graph& graph, std::vector<bool> keep, std::vector<TensorId> outputs) {
  const Links links(graph);
  Graph part{.opset = graph.opset, .tensors = graph.tensors, .outputs = std::move(outputs)};
  std::vector<bool> is_input(graph.tensors.size());
  std::vector<bool> is_needed(graph.nodes.size());
  for (const TensorId id : part.outputs) is_needed[links.producer[id]] = true;
  for (Index index = std::ssize(graph.nodes) - 1; index >= 0; --index) {
    if (!keep[index] || !is_needed[index] || is_constant(graph, graph.nodes[index])) continue;
    part.nodes.push_back(graph.nodes[index]);
    for (const TensorId id : reads_of(graph.nodes[index])) {
      const std::int32_t from = links.producer[id];
      // The compiler fuses a quantized op with the DequantizeLinear of each operand, so the part
      // keeps those nodes too.
      if (from >= 0 && is_dequantize(graph.nodes[from])) keep[from] = true;
      if (from >= 0) is_needed[from] = true;
      if (graph.tensors[id].data || (from >= 0 && keep[from]) || is_input[id]) continue;
      is_input[id] = true;
      part.inputs.push_back(id);
    }
  }
  std::ranges::reverse(part.nodes);
  std::ranges::sort(part.inputs);
  return part;
}

void sort_nodes(Graph& graph) {
  const Links links(graph);
  std::vector<Index> waiting(graph.nodes.size());
  std::priority_queue<Index, std::vector<Index>, std::greater<>> ready;
  for (Index index = 0; index < std::ssize(graph.nodes); ++index) {
    waiting[index] = std::ranges::count_if(reads_of(graph.nodes[index]),
                                           [&](TensorId id) { return links.producer[id] >= 0; });
    if (waiting[index] == 0) ready.push(index);
  }
  std::vector<Node> sorted;
  while (!ready.empty()) {
    sorted.push_back(std::move(graph.nodes[ready.top()]));
    ready.pop();
    for (const TensorId id : sorted.back().outputs) {
      if (id == kNoTensor) continue;
      for (const Index reader : links.readers[id]) {
        if (--waiting[reader] == 0) ready.push(reader);
      }
    }
  }
  if (sorted.size() != graph.nodes.size()) throw std::logic_error("a rewrite made a cycle");
  graph.nodes = std::move(sorted);
}

std::string structure_of(const Graph& graph) {
  std::ostringstream out;
  std::vector<std::int32_t> number(graph.tensors.size(), -1);
  std::int32_t seen = 0;
  const auto print_tensors = [&](const std::vector<TensorId>& ids) {
    for (const TensorId id : ids) {
      if (id != kNoTensor && number[id] < 0) {
        number[id] = seen++;
        print_tensor(out, graph.tensors[id]);
      }
      print(out, id == kNoTensor ? -1 : number[id]);
    }
    out << ';';
  };
  out << std::hexfloat << graph.opset;
  print_tensors(graph.inputs);
  for (const Node& node : graph.nodes) {
    out << '\n' << node.domain << ':' << node.op;
    for (const auto* ids : {&node.inputs, &node.captures, &node.outputs}) print_tensors(*ids);
    for (const auto& [name, value] : node.attributes) {
      out << name << '=';
      std::visit([&](const auto& held) { print(out, held); }, value);
    }
  }
  print_tensors(graph.outputs);
  return out.str();
}

}  // namespace wavefold
