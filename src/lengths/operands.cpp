#include <algorithm>
#include <cmath>

#include "graph/weights.h"
#include "lengths/rules.h"

namespace wavefold {
namespace {

/// `value` as a fraction. Unknown unless it is a short binary fraction, whose products with a
/// length are exact in a float.
Number exact_number(double value) {
  constexpr Index kFinest = 256;
  constexpr double kLargestExact = 0x1p24;
  for (Index bottom = 1; bottom <= kFinest; bottom *= 2) {
    const double top = value * static_cast<double>(bottom);
    if (top == std::floor(top) && std::abs(top) <= kLargestExact)
      return {static_cast<Index>(top), bottom};
  }
  return {};
}

Numbers stored_numbers(const Graph& graph, TensorId id) {
  const Tensor& tensor = graph.tensors[id];
  Numbers numbers;
  if (const auto integers = integers_of(graph, id)) {
    for (const Index value : *integers) numbers.push_back({value});
  } else if (tensor.type == ElementType::Bool) {
    const Bytes bytes = tensor.data();
    for (const std::byte flag : bytes.view) numbers.push_back({flag == std::byte{0} ? 0 : 1});
  } else if (tensor.type == ElementType::Float32) {
    for (const float value : to_floats({.data = tensor.data}))
      numbers.push_back(exact_number(value));
  }
  return numbers;
}

}  // namespace

std::optional<Shape> constants_in(const Sizes& sizes) {
  Shape shape;
  for (const Length& size : sizes) {
    if (size.varies()) return std::nullopt;
    shape.push_back(*size.constant());
  }
  return shape;
}

std::optional<Index> axis_within(Index axis, std::size_t rank) {
  const auto count = static_cast<Index>(rank);
  if (axis < -count || axis >= count) return std::nullopt;
  return floor_mod(axis, count);
}

const Fact& Operands::fact(std::size_t position) const {
  static const Fact absent;
  return has(position) ? lengths_.facts[node.inputs[position]] : absent;
}

std::optional<Shape> Operands::fixed_shape(std::size_t position) const {
  return fact(position).sizes ? constants_in(*fact(position).sizes) : std::nullopt;
}

std::optional<Numbers> Operands::values(std::size_t position) const {
  const auto shape = fixed_shape(position);
  const auto is_small = [](Index size) { return size >= 0 && size <= kMostValues; };
  if (!shape || shape->size() > 4 || !std::ranges::all_of(*shape, is_small) ||
      !is_small(element_count(*shape))) {
    return std::nullopt;
  }
  Numbers numbers = fact(position).values;
  const TensorId id = node.inputs[position];
  if (fact(position).is_fixed && graph_.tensors[id].data) numbers = stored_numbers(graph_, id);
  numbers.resize(element_count(*shape));
  return numbers;
}

std::optional<Sizes> Operands::wholes(std::size_t position, std::string_view name,
                                      const Shape& fallback) const {
  if (!has(position)) {
    const auto listed = attribute<Shape>(node, name, fallback);
    return Sizes(listed.begin(), listed.end());
  }
  const auto numbers = values(position);
  if (!numbers) return std::nullopt;
  Sizes sizes;
  for (const Number& number : *numbers) sizes.push_back(number.whole());
  return sizes;
}

std::optional<Shape> Operands::constants(std::size_t position, std::string_view name,
                                         const Shape& fallback) const {
  const auto sizes = wholes(position, name, fallback);
  return sizes ? constants_in(*sizes) : std::nullopt;
}

std::optional<Shape> Operands::axes(std::size_t position, Index rank, const Shape& fallback) const {
  auto listed = constants(position, "axes", fallback);
  if (!listed) return std::nullopt;
  for (Index& axis : *listed) {
    if (!axis_within(axis, rank)) return std::nullopt;
    axis = floor_mod(axis, rank);
  }
  return listed;
}

}  // namespace wavefold
