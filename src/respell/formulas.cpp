// Ops that the QNN provider lacks, written by their definitions in ops that it supports.
#include <algorithm>
#include <numbers>

#include "respell/rows.h"

namespace wavefold {
namespace {

/// A tensor with arithmetic operators, each of which writes an op.
struct Term {
  Speller* speller;
  TensorId id;

  [[nodiscard]] Term of(const std::string& op) const { return {speller, speller->apply(op, {id})}; }
  [[nodiscard]] Term with(const std::string& op, Term other) const {
    return {speller, speller->apply(op, {id, other.id})};
  }
  [[nodiscard]] Term number(double value) const { return {speller, speller->number(value, id)}; }
};

Term operator+(Term a, Term b) { return a.with("Add", b); }
Term operator-(Term a, Term b) { return a.with("Sub", b); }
Term operator*(Term a, Term b) { return a.with("Mul", b); }
Term operator/(Term a, Term b) { return a.with("Div", b); }
Term operator+(Term a, double b) { return a + a.number(b); }
Term operator-(double a, Term b) { return b.number(a) - b; }
Term operator*(Term a, double b) { return a * a.number(b); }

Term arcsine(Term x) { return (x / (((1 - x) * (x + 1)).of("Sqrt") + 1)).of("Atan") * 2; }

std::optional<Term> formula_of(const Node& node, Term x) {
  if (node.op == "Softsign") return x / (x.of("Abs") + 1);
  if (node.op == "Sinh") return (x.of("Exp") - x.of("Neg").of("Exp")) * 0.5;
  if (node.op == "Cosh") return (x.of("Exp") + x.of("Neg").of("Exp")) * 0.5;
  if (node.op == "Asin") return arcsine(x);
  if (node.op == "Acos") return (std::numbers::pi / 2) - arcsine(x);
  if (node.op == "Atanh") return ((x + 1) / (1 - x)).of("Log") * 0.5;
  if (node.op == "Celu") {
    const double alpha = attribute(node, "alpha", 1.0F);
    if (alpha <= 0) return std::nullopt;
    return alpha == 1 ? x.of("Elu") : (x * (1 / alpha)).of("Elu") * alpha;
  }
  const double threshold = attribute(node, "lambd", 0.5F);
  if (node.op != "Shrink" || attribute(node, "bias", 0.0F) != threshold || threshold < 0)
    return std::nullopt;
  return (x + -threshold).of("Relu") - (-threshold - x).of("Relu");
}

Term reduced(const std::string& op, Term x, const Shape& axes) {
  return {x.speller, x.speller->reduce(op, x.id, axes, {})};
}

/// The product along an axis. Multiplying one half by the other, repeatedly, needs few ops even for
/// a long axis.
Term product_along(Term x, Index axis) {
  Speller& speller = *x.speller;
  const Index size = speller.size(x.id, axis);
  if (size == 1) return x;
  const auto part = [&](Index begin, Index end) {
    return Term{&speller, speller.slice(x.id, axis, begin, end)};
  };
  const Term pairs = product_along(part(0, size / 2) * part(size / 2, size / 2 * 2), axis);
  return size % 2 == 0 ? pairs : pairs * part(size - 1, size);
}

}  // namespace

bool write_formula(Speller& speller) {
  if (!is_float(speller.type(speller.input()))) return false;
  const auto y = formula_of(speller.node(), {&speller, speller.input()});
  return y && speller.give(y->id);
}

bool write_reduction(Speller& speller) {
  const std::string& op = speller.node().op;
  const auto axes = reduced_axes(speller.source, speller.node());
  Term x{&speller, speller.input()};
  if (!axes || !is_float(speller.type(x.id))) return false;
  if (op == "ReduceMin") return speller.give(reduced("ReduceMax", x.of("Neg"), *axes).of("Neg").id);
  if (op == "ReduceProd") {
    for (const Index axis : *axes) x = product_along(x, axis);
    return speller.give(x.id);
  }
  if (op == "ReduceLogSum") return speller.give(reduced("ReduceSum", x, *axes).of("Log").id);
  return speller.give(reduced("ReduceSum", op == "ReduceL1" ? x.of("Abs") : x * x, *axes).id);
}

bool write_clip_as_max_and_min(Speller& speller) {
  const auto is_computed = [&](TensorId id) {
    return id != kNoTensor && !weights_of(speller.source, speller.links, id);
  };
  if (!is_computed(speller.input(1)) && !is_computed(speller.input(2))) return false;
  TensorId x = speller.input();
  if (speller.input(1) != kNoTensor) x = speller.apply("Max", {x, speller.input(1)});
  if (speller.input(2) != kNoTensor) x = speller.apply("Min", {x, speller.input(2)});
  return speller.give(x);
}

bool write_power_with_float_exponent(Speller& speller) {
  const auto exponents = integers_of(speller.source, speller.input(1));
  const TensorId x = speller.input();
  if (!exponents || !is_float(speller.type(x))) return false;
  if (*exponents == Shape{2}) return speller.give(speller.apply("Mul", {x, x}));
  const TensorId real =
      speller.floats({exponents->begin(), exponents->end()}, speller.shape(speller.input(1)), x);
  return speller.give(speller.apply("Pow", {x, real}));
}

bool write_gemm_with_plain_factors(Speller& speller) {
  const Node& node = speller.node();
  const double alpha = attribute(node, "alpha", 1.0F);
  const double beta = attribute(node, "beta", 1.0F);
  if ((alpha == 1 && beta == 1) || !speller.is_plain_float(speller.input()) ||
      speller.input(1) == kNoTensor)
    return false;
  const auto operand = [&](std::size_t position, std::string_view flag) {
    const TensorId id = speller.input(position);
    return attribute<Index>(node, flag, 0) == 0 ? id : speller.transpose(id, {1, 0});
  };
  const Term product =
      Term{&speller, speller.matmul(operand(0, "transA"), operand(1, "transB"))} * alpha;
  if (speller.input(2) == kNoTensor || beta == 0) return speller.give(product.id);
  return speller.give((product + (Term{&speller, speller.input(2)} * beta)).id);
}

/// The provider's layer norm spans the last axis alone.
bool write_layer_norm_on_one_axis(Speller& speller) {
  const Node& node = speller.node();
  const TensorId x = speller.input();
  const Shape shape = speller.shape(x);
  const Index axis = speller.axis_of(x, attribute<Index>(node, "axis", -1));
  const Index size = element_count({shape.begin() + axis, shape.end()});
  if (axis + 1 == speller.rank(x) || node.outputs.size() != 1) return false;
  Node flat{.op = node.op,
            .inputs = {speller.reshape(x, {element_count(shape) / size, size})},
            .attributes = node.attributes};
  flat.attributes["axis"] = Index{-1};
  for (const TensorId id : {speller.input(1), speller.input(2)}) {
    if (id == kNoTensor) continue;
    const auto values = speller.floats_of(id);
    if (!values || std::ssize(*values) != size) return false;
    flat.inputs.push_back(speller.floats(*values, {size}, x));
  }
  const Shape rows = speller.shape(flat.inputs[0]);
  return speller.give(speller.compute(std::move(flat), rows));
}

bool write_triangle_as_where(Speller& speller) {
  const TensorId x = speller.input();
  const auto diagonal = integers_operand(speller.source, speller.node(), 1, "", {0});
  if (!diagonal || speller.rank(x) < 2 || !speller.is_plain_float(x)) return false;
  const Shape shape{speller.size(x, speller.rank(x) - 2), speller.shape(x).back()};
  if (element_count(shape) > kMostWrittenWeights) return false;
  const bool is_upper = attribute<Index>(speller.node(), "upper", 1) != 0;
  std::vector<std::uint8_t> keep;
  for (Index i = 0; i < element_count(shape); ++i) {
    const Index above = (i % shape[1]) - (i / shape[1]);
    keep.push_back((is_upper ? above >= diagonal->at(0) : above <= diagonal->at(0)) ? 1 : 0);
  }
  const TensorId mask =
      speller.constant(make_weights(ElementType::Bool, std::move(keep), shape), ElementType::Bool);
  return speller.give(speller.where(mask, x, speller.zero_like(x)));
}

/// The provider's CumSum supports neither `reverse` nor `exclusive`.
bool write_plain_cumulative_sum(Speller& speller) {
  const Node& node = speller.node();
  const bool is_reversed = attribute<Index>(node, "reverse", 0) != 0;
  const bool is_exclusive = attribute<Index>(node, "exclusive", 0) != 0;
  const auto axes = integers_of(speller.source, speller.input(1));
  TensorId x = speller.input();
  if (!axes || (!is_reversed && !is_exclusive) || !speller.is_plain_float(x)) return false;
  const Index axis = speller.axis_of(x, axes->at(0));
  if (is_reversed) x = speller.reversed(x, axis);
  if (is_exclusive) x = speller.extend(x, axis, {1, -1});
  x = speller.compute({.op = "CumSum", .inputs = {x, speller.input(1)}}, speller.shape(x));
  return speller.give(is_reversed ? speller.reversed(x, axis) : x);
}

/// The provider's Pad takes no list of axes and no wrap mode, and crops only in constant mode.
bool write_plain_pad(Speller& speller) {
  const auto padding = padding_of(speller.source, speller.node());
  const auto mode = attribute<std::string>(speller.node(), "mode", "constant");
  const auto crops = [](const Padding& own) { return std::min(own.first, own.second) < 0; };
  const auto grows = [](const Padding& own) { return std::max(own.first, own.second) > 0; };
  if (!padding || (speller.input(3) == kNoTensor && mode != "wrap" &&
                   (mode == "constant" || std::ranges::none_of(*padding, crops)))) {
    return false;
  }
  TensorId x = speller.input();
  for (Index axis = 0; axis < std::ssize(*padding); ++axis) {
    const auto [before, after] = (*padding)[axis];
    const Index size = speller.size(x, axis);
    // Runtimes differ on whether the crop or the padding comes first, and on wrapping twice.
    if (mode != "constant" &&
        ((crops((*padding)[axis]) && grows((*padding)[axis])) || std::max(before, after) > size))
      return false;
    x = speller.extend(x, axis, {std::min<Index>(before, 0), std::min<Index>(after, 0)});
    if (mode != "wrap") {
      x = speller.pad(x, axis, std::max<Index>(before, 0), std::max<Index>(after, 0), mode,
                      speller.input(2));
      continue;
    }
    std::vector<TensorId> parts{x};
    if (before > 0) parts.insert(parts.begin(), speller.slice(x, axis, size - before, size));
    if (after > 0) parts.push_back(speller.slice(x, axis, 0, after));
    x = speller.concat(parts, axis);
  }
  return speller.give(x);
}

}  // namespace wavefold
