// The values of the small tensors in which a model computes with its shapes.
#include <algorithm>
#include <bit>
#include <numeric>
#include <unordered_map>

#include "graph/ops.h"
#include "lengths/rules.h"

namespace wavefold {
namespace {

// Fractions are exact in float32 up to 2^24, which is a length of 17 minutes at 16 kHz. At longer
// lengths the model's own arithmetic rounds, and these rules give the exact value instead.
constexpr Index kLargestBottom = Index{1} << 20;

/// Whether a float holds the number without rounding.
bool is_exact(const Number& x) { return std::has_single_bit(static_cast<std::uint64_t>(x.bottom)); }

Number fraction(const Length& top, Index bottom) {
  return bottom <= kLargestBottom ? Number{top, bottom} : Number();
}

/// A rounded quotient plus a whole number still has the right floor. A rounded quotient plus a
/// fraction may not, so that sum is unknown.
Number sum_of(const Number& a, const Number& b) {
  if (!(is_exact(a) && is_exact(b)) && a.bottom > 1 && b.bottom > 1) return {};
  const Index bottom = std::lcm(a.bottom, b.bottom);
  return fraction((a.top * (bottom / a.bottom)) + (b.top * (bottom / b.bottom)), bottom);
}

Number negated(const Number& x) { return {-x.top, x.bottom}; }
Length exceeds(const Number& a, const Number& b) { return is_positive(sum_of(a, negated(b)).top); }

Number chosen(const Length& condition, const Number& a, const Number& b) {
  if (const auto constant = condition.constant()) return *constant != 0 ? a : b;
  const Index bottom = std::lcm(a.bottom, b.bottom);
  return fraction(
      (condition * a.top * (bottom / a.bottom)) + ((1 - condition) * b.top * (bottom / b.bottom)),
      bottom);
}

Number quotient_of(const Number& a, const Number& b, bool is_whole) {
  const Index divisor = b.top.constant().value_or(0);
  if (divisor == 0 || std::abs(divisor) > kLargestBottom || !is_exact(a) || !is_exact(b)) return {};
  const Length top = a.top * (divisor < 0 ? -b.bottom : b.bottom);
  if (is_whole) return {truncated_div(top, std::abs(divisor))};
  return fraction(top, a.bottom * std::abs(divisor));
}

Number remainder_of(const Node& node, const Number& a, const Number& b) {
  const Index divisor = b.whole().constant().value_or(0);
  if (attribute<Index>(node, "fmod", 0) == 0) return {floor_mod(a.whole(), divisor)};
  return {a.whole() - (truncated_div(a.whole(), divisor) * divisor)};
}

Number converted(const Number& x, ElementType to) {
  if (to == ElementType::Bool) return {1 - is_equal(x.top, 0)};
  if (to == ElementType::Int64 || to == ElementType::Int32) return {truncated_div(x.top, x.bottom)};
  return to == ElementType::Float32 || to == ElementType::Float64 ? x : Number();
}

/// One element of an op's output, from one element of each input.
Number element_of(const Operands& op, const Numbers& in) {
  using Rule = Number (*)(const Operands&, const Numbers&);
  struct Row {
    std::size_t inputs;
    Rule rule;
  };
  // clang-format off
  static const std::unordered_map<std::string_view, Row> rules = {
    {"Abs", {1, [](auto&, auto& x) { return Number{larger(x[0].top, -x[0].top), x[0].bottom}; }}},
    {"Add", {2, [](auto&, auto& x) { return sum_of(x[0], x[1]); }}},
    {"And", {2, [](auto&, auto& x) { return Number{x[0].top * x[1].top}; }}},
    {"Cast", {1, [](auto& own, auto& x) { return converted(x[0], own.output_type()); }}},
    {"CastLike", {2, [](auto& own, auto& x) { return converted(x[0], own.output_type()); }}},
    {"Ceil", {1, [](auto&, auto& x) { return Number{ceil_div(x[0].top, x[0].bottom)}; }}},
    {"Div", {2, [](auto& own, auto& x) {
      const ElementType type = own.output_type();
      return quotient_of(x[0], x[1], !is_float(type) && type != ElementType::Float64); }}},
    {"Equal", {2, [](auto&, auto& x) { return Number{1 - exceeds(x[0], x[1]) - exceeds(x[1], x[0])}; }}},
    {"Floor", {1, [](auto&, auto& x) { return Number{floor_div(x[0].top, x[0].bottom)}; }}},
    {"Greater", {2, [](auto&, auto& x) { return Number{exceeds(x[0], x[1])}; }}},
    {"GreaterOrEqual", {2, [](auto&, auto& x) { return Number{1 - exceeds(x[1], x[0])}; }}},
    {"Less", {2, [](auto&, auto& x) { return Number{exceeds(x[1], x[0])}; }}},
    {"LessOrEqual", {2, [](auto&, auto& x) { return Number{1 - exceeds(x[0], x[1])}; }}},
    {"Max", {2, [](auto&, auto& x) { return chosen(exceeds(x[0], x[1]), x[0], x[1]); }}},
    {"Min", {2, [](auto&, auto& x) { return chosen(exceeds(x[0], x[1]), x[1], x[0]); }}},
    {"Mod", {2, [](auto& own, auto& x) { return remainder_of(own.node, x[0], x[1]); }}},
    {"Mul", {2, [](auto&, auto& x) {
      return is_exact(x[0]) && is_exact(x[1])
          ? fraction(x[0].top * x[1].top, x[0].bottom * x[1].bottom) : Number(); }}},
    {"Neg", {1, [](auto&, auto& x) { return negated(x[0]); }}},
    {"Not", {1, [](auto&, auto& x) { return Number{1 - x[0].top}; }}},
    {"Or", {2, [](auto&, auto& x) { return Number{larger(x[0].top, x[1].top)}; }}},
    {"Relu", {1, [](auto&, auto& x) { return Number{larger(x[0].top, 0), x[0].bottom}; }}},
    {"Sign", {1, [](auto&, auto& x) { return Number{is_positive(x[0].top) - is_positive(-x[0].top)}; }}},
    {"Sub", {2, [](auto&, auto& x) { return sum_of(x[0], negated(x[1])); }}},
    {"Where", {3, [](auto&, auto& x) { return chosen(x[0].top, x[1], x[2]); }}},
    {"Xor", {2, [](auto&, auto& x) { return Number{1 - is_equal(x[0].top, x[1].top)}; }}},
  };
  // clang-format on
  if (op.node.op == "Clip" && in.size() > 1) {
    const Number raised = op.has(1) ? chosen(exceeds(in[1], in[0]), in[1], in[0]) : in[0];
    return op.has(2) ? chosen(exceeds(raised, in[2]), in[2], raised) : raised;
  }
  const auto row = rules.find(op.node.op);
  return row != rules.end() && row->second.inputs == in.size() ? row->second.rule(op, in)
                                                               : Number();
}

/// The elements of a tensor of shape `to`, each from the place in the input that `source` gives.
Numbers picked(const Operands& op, std::size_t position, const Shape& to,
               const std::function<Shape(Shape)>& source) {
  Numbers result(element_count(to));
  const auto values = op.values(position);
  for (Index i = 0; values && i < std::ssize(result); ++i) {
    Shape place(to.size());
    for (Index axis = std::ssize(to) - 1, rest = i; axis >= 0; rest /= to[axis--])
      place[axis] = rest % to[axis];
    place = source(std::move(place));
    const Shape from = *op.fixed_shape(position);
    const auto is_inside = [](Index at, Index size) { return at >= 0 && at < size; };
    if (!std::ranges::equal(place, from, is_inside)) continue;
    Index at = 0;
    for (std::size_t axis = 0; axis < from.size(); ++axis) at = (at * from[axis]) + place[axis];
    result[i] = (*values)[at];
  }
  return result;
}

Numbers broadcast_to(const Operands& op, std::size_t position, const Shape& to) {
  const Shape from = op.fixed_shape(position).value_or(Shape());
  return picked(op, position, to, [&](Shape place) {
    place.erase(place.begin(), place.end() - std::min(std::ssize(from), std::ssize(place)));
    for (std::size_t axis = 0; axis < place.size(); ++axis) place[axis] *= from[axis] > 1 ? 1 : 0;
    return place;
  });
}

Numbers mapped(const Operands& op, const Shape& shape) {
  std::vector<Numbers> inputs;
  inputs.reserve(op.node.inputs.size());
  for (std::size_t i = 0; i < op.node.inputs.size(); ++i)
    inputs.push_back(broadcast_to(op, i, shape));
  Numbers result;
  for (Index at = 0; at < element_count(shape); ++at) {
    Numbers elements;
    for (const Numbers& input : inputs) elements.push_back(input[at]);
    result.push_back(element_of(op, elements));
  }
  return result;
}

Numbers gathered(const Operands& op, const Shape& shape) {
  const auto indices = op.constants(1, "");
  const auto from = op.fixed_shape(0);
  const auto axis =
      from ? axis_within(attribute<Index>(op.node, "axis", 0), from->size()) : std::nullopt;
  if (!indices || !axis || !op.has(1) || !op.values(0)) return {};
  Shape flat = *from;
  flat[*axis] = std::ssize(*indices);
  if (element_count(flat) != element_count(shape)) return {};
  return picked(op, 0, flat, [&](Shape place) {
    place[*axis] = axis_within((*indices)[place[*axis]], (*from)[*axis]).value_or(-1);
    return place;
  });
}

Numbers sliced(const Operands& op, const Shape& shape) {
  const auto kept = kept_by_slice(op);
  if (!kept || kept->size() != shape.size()) return {};
  return picked(op, 0, shape, [&](Shape place) {
    for (std::size_t axis = 0; axis < place.size(); ++axis) {
      const auto begin = (*kept)[axis].begin.constant();
      place[axis] = begin ? *begin + (place[axis] * (*kept)[axis].step) : -1;
    }
    return place;
  });
}

Numbers transposed(const Operands& op, const Shape& shape) {
  const auto order = attribute<Shape>(op.node, "perm", {});
  return picked(op, 0, shape, [&](const Shape& place) {
    Shape source(place.rbegin(), place.rend());
    for (std::size_t axis = 0; axis < order.size() && order.size() == place.size(); ++axis)
      source[axis_within(order[axis], place.size()).value_or(0)] = place[axis];
    return source;
  });
}

Numbers concatenated(const Operands& op, const Shape& shape) {
  const auto axis = axis_within(attribute<Index>(op.node, "axis", 0), shape.size());
  if (!axis) return {};
  const Index rows = element_count({shape.begin(), shape.begin() + *axis});
  Numbers result;
  for (Index row = 0; row < rows; ++row) {
    for (std::size_t i = 0; i < op.node.inputs.size(); ++i) {
      const auto part = op.values(i);
      if (!part) return {};
      const Index width = std::ssize(*part) / rows;
      std::copy_n(part->begin() + (row * width), width, std::back_inserter(result));
    }
  }
  return result;
}

Numbers measured(const Operands& op) {
  if (!op.fact(0).sizes) return {};
  Numbers result;
  for (const Length& size : sizes_in_shape_op(op.node, *op.fact(0).sizes)) result.push_back({size});
  return result;
}

Number product_of(const Numbers& factors) {
  Length product = 1;
  for (const Number& factor : factors) product = product * factor.whole();
  return {product};
}

Numbers computed(const Operands& op, const Shape& shape) {
  const std::string& name = op.node.op;
  if (name == "Shape") return measured(op);
  if (name == "Size") return op.fact(0).sizes ? Numbers{product_of(measured(op))} : Numbers();
  if (op_of(op.node).family == Family::Reshape) return op.values(0).value_or(Numbers());
  if (name == "ReduceProd" && op.values(0)) return {product_of(*op.values(0))};
  if (name == "Expand") return broadcast_to(op, 0, shape);
  if (name == "Gather") return gathered(op, shape);
  if (name == "Slice") return sliced(op, shape);
  if (name == "Transpose") return transposed(op, shape);
  if (name == "Concat") return concatenated(op, shape);
  return mapped(op, shape);
}

}  // namespace

Numbers values_by_rule(const Operands& operands, const Shape& shape) {
  Numbers values = computed(operands, shape);
  const bool rounds_coarsely = operands.output_type() == ElementType::Float16;
  return std::ssize(values) == element_count(shape) && !rounds_coarsely ? values : Numbers();
}

Number last_by_rule(const Operands& operands, Findings& findings) {
  const auto scalar = [&](std::size_t position) {
    const auto values = operands.values(position);
    return values && values->size() == 1 ? values->front() : Number();
  };
  const Node& node = operands.node;
  if (node.op == "Range") return sum_of(scalar(1), negated(scalar(2)));
  if (op_of(node).family == Family::Reshape || node.op == "Expand") return operands.fact(0).last;
  Numbers elements;
  bool reads_range = false;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    elements.push_back(operands.fact(i).last);
    reads_range |= elements.back().top.is_known();
  }
  if (!reads_range) return {};
  for (std::size_t i = 0; i < elements.size(); ++i) {
    if (!elements[i].top.is_known()) elements[i] = scalar(i);
  }
  Number last = element_of(operands, elements);
  findings.note(last.top);
  return last;
}

}  // namespace wavefold
