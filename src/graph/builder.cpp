#include "graph/builder.h"

#include <algorithm>

namespace wavefold {
namespace {

constexpr Index kOpsetWithSumAxesInput = 13;
constexpr Index kOpsetWithReduceAxesInput = 18;

struct AttributeKey {
  std::string operator()(Index value) const { return key_of(std::vector{value}); }
  std::string operator()(float value) const { return key_of(std::vector{value}); }
  std::string operator()(const std::string& value) const { return value + '\0'; }
  template <typename T>
  std::string operator()(const std::vector<T>& values) const {
    return key_of(values);
  }
};

Weights zero_points_of(const Quantization& grid, const Shape& shape) {
  const auto stored_as = [&]<typename T>(T /*example*/) {
    return make_weights(grid.stored,
                        std::vector<T>(grid.zero_points.begin(), grid.zero_points.end()), shape);
  };
  switch (element_bytes(grid.stored)) {
    case 1:
      return stored_as(std::uint8_t{});
    case 2:
      return stored_as(std::uint16_t{});
    default:
      return stored_as(std::int32_t{});
  }
}

}  // namespace

std::string source_layer(const std::string& name) {
  return name.substr(0, name.find(kNewNameMark, 1));
}

std::unordered_set<std::string> marked_names(const Graph& graph) {
  std::unordered_set<std::string> names;
  const auto collect = [&](const auto& named) {
    if (named.name.find(kNewNameMark) != std::string::npos) names.insert(named.name);
  };
  std::ranges::for_each(graph.tensors, collect);
  std::ranges::for_each(graph.nodes, collect);
  return names;
}

const Node* Builder::producer(TensorId id) const {
  for (auto found = node_of_.find(id); found != node_of_.end();) {
    const Node& node = graph_.nodes[found->second];
    if (!is_quantize(node) && !is_dequantize(node)) return &node;
    // Quantizing a tensor that is already quantized changes its values, so the search stops here.
    if (is_quantize(node) && quantization(node.inputs[0])) return &node;
    found = node_of_.find(node.inputs[0]);
  }
  return nullptr;
}

TensorId Builder::stored(TensorId id) const { return graph_.nodes[node_of_.at(id)].inputs[0]; }

std::string Builder::new_name(std::string_view kind) {
  std::string name;
  do {
    name = layer_;
    name.append(kNewNameMark).append(kind).append("_").append(std::to_string(names_made_++));
  } while (taken_names_.contains(name));
  return name;
}

TensorId Builder::tensor(std::string_view kind, ElementType type, Shape shape) {
  graph_.tensors.push_back({.name = new_name(kind), .type = type, .shape = std::move(shape)});
  return static_cast<TensorId>(graph_.tensors.size() - 1);
}

TensorId Builder::emit(Node node, ElementType type, Shape shape) {
  std::string key = node.domain + node.op + key_of(node.inputs);
  for (const auto& [name, value] : node.attributes) key += name + std::visit(AttributeKey(), value);
  const auto [found, is_new] = written_.try_emplace(std::move(key), kNoTensor);
  if (!is_new) return found->second;
  const TensorId id = found->second = tensor(node.op, type, std::move(shape));
  node.name = graph_.tensors[id].name;
  node.layer = layer_;
  node.outputs = {id};
  node_of_[id] = graph_.nodes.size();
  offsets_.follow(graph_, node);
  graph_.nodes.push_back(std::move(node));
  return id;
}

TensorId Builder::stored_constant(const Weights& weights) {
  const auto [found, is_new] = written_.try_emplace(key_of(weights.shape) + weights.key, kNoTensor);
  if (is_new) {
    found->second = tensor("const", weights.type, weights.shape);
    graph_.tensors[found->second].data = weights.data;
  }
  return found->second;
}

TensorId Builder::integers(std::vector<Index> values) {
  const Index count = std::ssize(values);
  return stored_constant(make_weights(ElementType::Int64, std::move(values), {count}));
}

TensorId Builder::convert(const std::string& op, TensorId x, const Quantization& grid,
                          ElementType to) {
  const bool per_channel = grid.scales.size() > 1;
  const Shape channels = per_channel ? Shape{std::ssize(grid.scales)} : Shape{};
  Node node{.op = op,
            .domain = grid.domain,
            .inputs = {x, stored_constant(float_weights(grid.scales, channels)),
                       stored_constant(zero_points_of(grid, channels))}};
  if (per_channel) node.attributes["axis"] = grid.axis;
  const TensorId result = emit(std::move(node), to, shape(x));
  if (is_float(to)) graph_.tensors[result].quantization = grid;
  return result;
}

TensorId Builder::constant(const Weights& weights, ElementType type) {
  const TensorId id = stored_constant(weights);
  if (weights.quantization) return convert("DequantizeLinear", id, *weights.quantization, type);
  return is_float(weights.type) ? cast(id, type) : id;
}

TensorId Builder::shape_of(TensorId x) {
  return emit({.op = "Shape", .inputs = {x}}, ElementType::Int64, {std::ssize(shape(x))});
}

TensorId Builder::less(TensorId a, TensorId b) {
  return emit({.op = "Less", .inputs = {a, b}}, ElementType::Bool, shape(shape(b).empty() ? a : b));
}

TensorId Builder::cast(TensorId x, ElementType to) {
  if (type(x) == to) return x;
  return emit({.op = "Cast", .inputs = {x}, .attributes = {{"to", static_cast<Index>(to)}}}, to,
              shape(x));
}

TensorId Builder::zero_like(TensorId x) {
  const auto grid = quantization(x);
  Weights zero = grid ? zero_points_of(*grid, {}) : float_weights({0}, {});
  zero.quantization = grid;
  return constant(zero, type(x));
}

TensorId Builder::quantize(TensorId x, const Quantization& grid) {
  return convert("DequantizeLinear", convert("QuantizeLinear", x, grid, grid.stored), grid,
                 type(x));
}

TensorId Builder::compute(Node node, Shape shape, const std::optional<Quantization>& grid) {
  if (guard_) guard_(*this, node);
  const ElementType result_type = type(node.inputs[first_value(node)]);
  const TensorId result = emit(std::move(node), result_type, std::move(shape));
  return grid ? quantize(result, *grid) : result;
}

TensorId Builder::slice(TensorId x, Index axis, Index begin, Index end) {
  Shape result = shape(x);
  if (begin < 0 || end <= begin || end > result[axis]) {
    throw std::logic_error("slice " + to_string({begin, end}) + " of " + to_string(result));
  }
  if (end - begin == result[axis]) return x;
  result[axis] = end - begin;
  return compute(
      {.op = "Slice", .inputs = {x, integers({begin}), integers({end}), integers({axis})}},
      std::move(result), quantization(x));
}

TensorId Builder::pad(TensorId x, Index axis, Index before, Index after, const std::string& mode,
                      TensorId value) {
  if (before < 0 || after < 0) throw std::logic_error("negative pad " + to_string({before, after}));
  if (before == 0 && after == 0) return x;
  Shape result = shape(x);
  result[axis] += before + after;
  Shape pads(2 * result.size());
  pads[axis] = before;
  pads[axis + result.size()] = after;
  Node node{.op = "Pad", .inputs = {x, integers(pads)}, .attributes = {{"mode", mode}}};
  if (value != kNoTensor) node.inputs.push_back(value);
  return compute(std::move(node), std::move(result), quantization(x));
}

TensorId Builder::concat(const std::vector<TensorId>& parts, Index axis) {
  return parts.size() == 1 ? parts[0] : concat(parts, axis, quantization(parts.at(0)));
}

TensorId Builder::concat(const std::vector<TensorId>& parts, Index axis,
                         const std::optional<Quantization>& grid) {
  Shape result = shape(parts.at(0));
  result[axis] = 0;
  for (const TensorId part : parts) result[axis] += size(part, axis);
  return compute({.op = "Concat", .inputs = parts, .attributes = {{"axis", axis}}},
                 std::move(result), grid);
}

TensorId Builder::where(TensorId mask, TensorId x, TensorId otherwise) {
  return compute({.op = "Where", .inputs = {mask, x, otherwise}}, shape(x), quantization(x));
}

TensorId Builder::reshape(TensorId x, const Shape& shape) {
  if (element_count(shape) != element_count(this->shape(x))) {
    throw std::logic_error("reshape of " + to_string(this->shape(x)) + " to " + to_string(shape));
  }
  const Node* last = shape == this->shape(x) ? nullptr : producer(x);
  if (last != nullptr && last->op == "Reshape") x = last->inputs[0];
  if (shape == this->shape(x)) return x;
  return compute({.op = "Reshape", .inputs = {x, integers(shape)}}, shape, quantization(x));
}

TensorId Builder::transpose(TensorId x, const Shape& permutation) {
  Shape order = permutation;
  if (const Node* last = producer(x); last != nullptr && last->op == "Transpose") {
    const auto earlier = attribute<Shape>(*last, "perm", {});
    for (Index& axis : order) axis = earlier[axis];
    if (std::ranges::is_sorted(order)) return last->inputs[0];
  }
  Shape result;
  for (const Index axis : permutation) result.push_back(size(x, axis));
  return compute({.op = "Transpose", .inputs = {x}, .attributes = {{"perm", permutation}}},
                 std::move(result), quantization(x));
}

TensorId Builder::reduce(const std::string& op, TensorId x, const Shape& axes,
                         const std::optional<Quantization>& grid) {
  Shape result = shape(x);
  for (const Index axis : axes) result[floor_mod(axis, std::ssize(result))] = 1;
  Node node{.op = op, .inputs = {x}, .attributes = {{"keepdims", Index{1}}}};
  if (opset() >= (op == "ReduceSum" ? kOpsetWithSumAxesInput : kOpsetWithReduceAxesInput)) {
    node.inputs.push_back(integers(axes));
  } else {
    node.attributes["axes"] = axes;
  }
  return compute(std::move(node), std::move(result), grid);
}

}  // namespace wavefold
