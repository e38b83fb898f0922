// The sizes of each op's outputs, as ONNX Runtime computes them.
#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "graph/einsum.h"
#include "graph/operands.h"
#include "graph/ops.h"
#include "lengths/rules.h"

namespace wavefold {
namespace {

using Outputs = std::vector<std::optional<Sizes>>;
/// `x` is the sizes of the first input.
using SizeRule = Outputs (*)(const Operands& op, Findings& findings, Sizes x);

Length product(std::span<const Length> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Length(1), std::multiplies<>());
}

std::optional<Index> axis_of(const Operands& op, std::size_t rank, Index fallback = 0) {
  return axis_within(attribute(op.node, "axis", fallback), rank);
}

Sizes broadcast_together(Sizes a, Sizes b, Findings& findings) {
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (std::size_t axis = 0; axis < a.size(); ++axis)
    a[axis] = findings.broadcast(a[axis], b[axis]);
  return a;
}

Outputs as_first_input(const Operands& /*op*/, Findings& /*findings*/, Sizes x) {
  return {std::move(x)};
}

Outputs as_all_inputs(const Operands& op, Findings& findings, Sizes x) {
  for (std::size_t i = 1; i < op.node.inputs.size(); ++i) {
    if (op.has(i) && !op.fact(i).sizes) return {};
    if (op.has(i)) x = broadcast_together(std::move(x), *op.fact(i).sizes, findings);
  }
  return {std::move(x)};
}

Outputs of_channel_norm(const Operands& op, Findings& findings, Sizes x) {
  const auto& scale = op.fact(1).sizes;
  if (x.size() > 1 && scale && scale->size() == 1) x[1] = findings.equal(x[1], scale->front());
  return {std::move(x)};
}

Length slid_length(const Node& node, const Length& length, Index kernel, Index axis, Index axes) {
  const Slides slides(node, axes);
  const Index stride = slides.stride(axis);
  const auto mode = attribute<std::string>(node, "auto_pad", "NOTSET");
  const Index before = mode == "VALID" ? 0 : slides.pad_before(axis);
  const Index padding = mode == "VALID" ? 0 : before + slides.pad_after(axis);
  const Length extent = ((Length(kernel) - 1) * slides.dilation(axis)) + 1;
  if (node.op == "ConvTranspose") {
    const auto stated = attribute<Shape>(node, "output_shape", {});
    if (std::ssize(stated) >= axes) return stated[stated.size() - axes + axis];
    auto extra = attribute<Shape>(node, "output_padding", {});
    extra.resize(axes);
    const Length whole = ((length - 1) * stride) + extent + extra[axis];
    return mode.starts_with("SAME") ? smaller(whole, length * stride) : whole - padding;
  }
  if (mode.starts_with("SAME")) return ceil_div(length, stride);
  const Length room = length + padding - extent;
  if (!node.op.ends_with("Pool")) return floor_div(room, stride) + 1;
  // ONNX Runtime gives one sample for a signal that is less than a stride too short for its pool.
  if (attribute<Index>(node, "ceil_mode", 0) == 0)
    return larger(truncated_div(room, stride) + 1, 0);
  const Length count = ceil_div(room, stride) + 1;
  return larger(count - is_positive(((count - 1) * stride) - length - before + 1), 0);
}

Outputs of_sliding(const Operands& op, Findings& findings, Sizes x) {
  const bool pools = op.node.op.ends_with("Pool");
  auto kernel = attribute<Shape>(op.node, "kernel_shape", {});
  if (const auto weights = op.fixed_shape(op.node.op == "QLinearConv" ? 3 : 1);
      weights && weights->size() == x.size() && x.size() > 2) {
    const auto groups = attribute<Index>(op.node, "group", 1);
    const Length per_group = Length((*weights)[1]) * groups;
    const bool is_transposed = op.node.op == "ConvTranspose";
    findings.has_channels(x[1], is_transposed ? (*weights)[0] : per_group);
    x[1] = is_transposed ? per_group : (*weights)[0];
    kernel.assign(weights->begin() + 2, weights->end());
  } else if (!pools && x.size() > 1) {
    x[1] = Length::unknown();
  }
  if (kernel.size() + 2 != x.size()) return {};
  findings.is_batch(x[0]);
  const bool is_pointwise = element_count(kernel) == 1;
  for (Index axis = 0; axis < std::ssize(kernel); ++axis) {
    Length& length = x[axis + 2];
    findings.mark(length, kernel[axis] > 1 ? &Symbol::is_time
                          : is_pointwise   ? &Symbol::is_mapped
                                           : &Symbol::is_across);
    length = slid_length(op.node, length, kernel[axis], axis, std::ssize(kernel));
    if (!pools) findings.positive(length);
  }
  return {x, x};
}

Outputs of_global_pool(const Operands& /*op*/, Findings& /*findings*/, Sizes x) {
  for (std::size_t axis = 2; axis < x.size(); ++axis) x[axis] = 1;
  return {std::move(x)};
}

Outputs of_stft(const Operands& op, Findings& findings, Sizes x) {
  const auto step = op.constants(1, "");
  const auto frame = op.has(3) ? op.constants(3, "") : op.fixed_shape(2);
  if (x.size() < 2 || !step || !frame || step->size() != 1 || frame->size() != 1) return {};
  findings.is_batch(x[0]);
  findings.mark(x[1], &Symbol::is_time);
  const Index size = frame->front();
  const Index bins = attribute<Index>(op.node, "onesided", 1) != 0 ? (size / 2) + 1 : size;
  return {Sizes{x[0], floor_div(x[1] - size, step->front()) + 1, bins, 2}};
}

Outputs of_matmul(const Operands& op, Findings& findings, Sizes x) {
  auto w = op.fact(op.node.op == "QLinearMatMul" ? 3 : 1).sizes.value_or(Sizes());
  if (x.size() < 2 || w.size() < 2) return {};
  if (attribute<Index>(op.node, "transA", 0) != 0) std::swap(x[0], x[1]);
  if (attribute<Index>(op.node, "transB", 0) != 0) std::swap(w[0], w[1]);
  findings.equal(x.back(), w[w.size() - 2]);
  Sizes y = broadcast_together({x.begin(), x.end() - 2}, {w.begin(), w.end() - 2}, findings);
  y.insert(y.end(), {x[x.size() - 2], w.back()});
  return {std::move(y)};
}

Outputs of_einsum(const Operands& op, Findings& findings, Sizes /*x*/) {  // NOLINT
  const std::vector<std::string> terms = einsum_letters(op.node);
  if (terms.empty()) return {};
  std::map<char, Length> by_letter;
  for (std::size_t i = 0; i + 1 < terms.size(); ++i) {
    const auto& sizes = op.fact(i).sizes;
    if (!sizes || sizes->size() != terms[i].size()) return {};
    for (std::size_t axis = 0; axis < sizes->size(); ++axis) {
      Length& size = by_letter.try_emplace(terms[i][axis], 1).first->second;
      size = findings.broadcast(size, (*sizes)[axis]);
    }
  }
  Sizes y;
  for (const char letter : terms.back())
    y.push_back(by_letter.contains(letter) ? by_letter[letter] : Length::unknown());
  return {std::move(y)};
}

Outputs of_recurrent(const Operands& op, Findings& findings, Sizes x) {
  const auto& w = op.fact(1).sizes;
  const auto& r = op.fact(2).sizes;
  if (x.size() != 3 || !w || !r || w->size() != 3 || r->size() != 3) return {};
  findings.equal(x[2], w->back());
  const bool batch_leads = attribute<Index>(op.node, "layout", 0) != 0;
  const Length& time = x[batch_leads ? 1 : 0];
  const Length& batch = x[batch_leads ? 0 : 1];
  findings.mark(time, &Symbol::is_time);
  findings.is_batch(batch);
  const Length& ways = w->front();
  const Sizes state = batch_leads ? Sizes{batch, ways, r->back()} : Sizes{ways, batch, r->back()};
  Sizes sequence = state;
  sequence.insert(sequence.begin() + (batch_leads ? 1 : 0), time);
  return {sequence, state, state};
}

/// The product of `sizes` divided by the product of `known`, which must divide it evenly.
Length quotient(Sizes sizes, const Sizes& known) {
  Length divisor = 1;
  for (const Length& factor : known) {
    const auto same = std::ranges::find(sizes, factor);
    if (same == sizes.end()) {
      divisor = divisor * factor;
    } else {
      sizes.erase(same);
    }
  }
  const Length total = product(sizes);
  if (const auto constant = divisor.constant()) return floor_div(total, *constant);
  if (!total.is_known() || !divisor.is_known()) return Length::unknown();
  const Length times = total.at(kEndless - 1) / std::max<Index>(divisor.at(kEndless - 1), 1);
  return times * divisor == total ? times : Length::unknown();
}

Outputs of_reshape(const Operands& op, Findings& findings, Sizes x) {
  auto y = op.wholes(1, "shape");
  if (!y) return {};
  const bool copies = attribute<Index>(op.node, "allowzero", 0) == 0;
  for (std::size_t axis = 0; copies && axis < std::min(y->size(), x.size()); ++axis) {
    if ((*y)[axis].constant() == 0) (*y)[axis] = x[axis];
  }
  const auto rest = std::ranges::find(*y, Length(-1));
  if (rest != y->end()) {
    Sizes others(y->begin(), rest);
    others.insert(others.end(), rest + 1, y->end());
    *rest = quotient(x, others);
  } else if (const auto open = std::ranges::find_if(x, &Length::varies); open != x.end()) {
    const Length size = std::move(*open);
    x.erase(open);
    findings.equal(size, quotient(*y, x));
  }
  return {std::move(y)};
}

Outputs of_flatten(const Operands& op, Findings& /*findings*/, Sizes x) {
  const auto stated = attribute<Index>(op.node, "axis", 1);
  const auto axis = stated == std::ssize(x) ? stated : axis_within(stated, x.size());
  if (!axis) return {};
  return {Sizes{product(std::span(x).first(*axis)), product(std::span(x).subspan(*axis))}};
}

Outputs of_squeeze(const Operands& op, Findings& findings, Sizes x) {
  const auto axes = op.axes(1, std::ssize(x));
  if (!axes) return {};
  Sizes y;
  for (Index axis = 0; axis < std::ssize(x); ++axis) {
    if (std::ranges::count(*axes, axis) > 0) {
      findings.equal(x[axis], 1);
    } else if (!axes->empty() || is_equal(x[axis], 1).constant() == 0) {
      y.push_back(x[axis]);
    } else if (op.as_read(x[axis]) != 1) {
      // At a length of 1 this axis would be removed too, which no expression can describe.
      y.push_back(Length::unknown());
    }
  }
  return {std::move(y)};
}

Outputs of_unsqueeze(const Operands& op, Findings& /*findings*/, Sizes x) {
  const auto listed = op.constants(1, "axes");
  auto axes = listed ? op.axes(1, std::ssize(x) + std::ssize(*listed)) : std::nullopt;
  if (!axes) return {};
  std::ranges::sort(*axes);
  for (const Index axis : *axes) x.insert(x.begin() + std::min(axis, std::ssize(x)), 1);
  return {std::move(x)};
}

Outputs of_transpose(const Operands& op, Findings& /*findings*/, Sizes x) {
  const Shape every = first_integers(std::ssize(x));
  const auto order = attribute(op.node, "perm", Shape(every.rbegin(), every.rend()));
  if (!std::ranges::is_permutation(order, every)) return {};
  Sizes y;
  for (const Index axis : order) y.push_back(x[axis]);
  return {std::move(y)};
}

Outputs of_slice(const Operands& op, Findings& /*findings*/, Sizes x) {
  const auto kept = kept_by_slice(op);
  if (!kept) return {};
  for (std::size_t axis = 0; axis < x.size(); ++axis) {
    const auto& [begin, end, step] = (*kept)[axis];
    x[axis] = larger(ceil_div(step > 0 ? end - begin : begin - end, std::abs(step)), 0);
  }
  return {std::move(x)};
}

Outputs of_split(const Operands& op, Findings& /*findings*/, Sizes x) {
  const auto axis = axis_of(op, x.size());
  auto parts = op.wholes(1, "split");
  if (!axis || !parts) return {};
  const Index count = std::ssize(op.node.outputs);
  if (parts->empty()) {
    parts->assign(count, ceil_div(x[*axis], count));
    parts->back() = x[*axis] - (parts->back() * (count - 1));
  }
  Outputs outputs;
  for (const Length& part : *parts) {
    x[*axis] = part;
    outputs.emplace_back(x);
  }
  return outputs;
}

Outputs of_concat(const Operands& op, Findings& findings, Sizes x) {
  const auto joined = axis_of(op, x.size());
  for (std::size_t i = 1; i < op.node.inputs.size(); ++i) {
    const auto& part = op.fact(i).sizes;
    if (!joined || !part || part->size() != x.size()) return {};
    for (Index axis = 0; axis < std::ssize(x); ++axis)
      x[axis] = axis == joined ? x[axis] + (*part)[axis] : findings.equal(x[axis], (*part)[axis]);
  }
  return {std::move(x)};
}

Outputs of_pad(const Operands& op, Findings& findings, Sizes x) {
  const auto pads = pads_by_axis(op);
  if (!pads) return {};
  for (std::size_t axis = 0; axis < x.size(); ++axis) {
    const auto& [before, after] = (*pads)[axis];
    if (attribute<std::string>(op.node, "mode", "") == "reflect" && larger(before, after) != 0)
      findings.positive(x[axis] - larger(before, after));
    x[axis] = x[axis] + before + after;
  }
  return {std::move(x)};
}

Outputs of_resize(const Operands& op, Findings& /*findings*/, Sizes x) {
  const auto axes = op.axes(4, std::ssize(x), first_integers(std::ssize(x)));
  const auto sizes = op.wholes(3, "");
  const auto scales = op.values(op.node.inputs.size() == 2 ? 1 : 2);
  if (!axes || !sizes ||
      attribute<std::string>(op.node, "keep_aspect_ratio_policy", "stretch") != "stretch" ||
      (sizes->empty() ? scales.value_or(Numbers()).size() : sizes->size()) != axes->size()) {
    return {};
  }
  for (std::size_t i = 0; i < axes->size(); ++i) {
    Length& size = x[(*axes)[i]];
    size = sizes->empty() ? floor_div(size * (*scales)[i].top, (*scales)[i].bottom) : (*sizes)[i];
  }
  return {std::move(x)};
}

Outputs of_expand(const Operands& op, Findings& findings, Sizes x) {
  auto target = op.wholes(1, "");
  if (!target) return {};
  return {broadcast_together(std::move(x), std::move(*target), findings)};
}

Outputs of_tile(const Operands& op, Findings& /*findings*/, Sizes x) {
  const auto times = op.wholes(1, "");
  if (!times || times->size() != x.size()) return {};
  std::ranges::transform(x, *times, x.begin(), std::multiplies<>());
  return {std::move(x)};
}

Outputs of_reduction(const Operands& op, Findings& /*findings*/, Sizes x) {
  auto axes = op.node.op.starts_with("Arg") ? Shape{axis_of(op, x.size()).value_or(0)}
                                            : op.axes(1, std::ssize(x));
  if (!axes) return {};
  if (axes->empty() && attribute<Index>(op.node, "noop_with_empty_axes", 0) == 0)
    axes = first_integers(std::ssize(x));
  Sizes y;
  for (Index axis = 0; axis < std::ssize(x); ++axis) {
    const bool is_reduced = std::ranges::count(*axes, axis) > 0;
    if (!is_reduced || attribute<Index>(op.node, "keepdims", 1) != 0)
      y.push_back(is_reduced ? 1 : x[axis]);
  }
  return {std::move(y)};
}

Outputs of_gather(const Operands& op, Findings& /*findings*/, Sizes x) {
  const auto axis = axis_of(op, x.size());
  const auto& indices = op.fact(1).sizes;
  if (!axis || !indices) return {};
  x.insert(x.erase(x.begin() + *axis), indices->begin(), indices->end());
  return {std::move(x)};
}

Outputs of_gather_nd(const Operands& op, Findings& /*findings*/, Sizes x) {
  auto y = op.fact(1).sizes.value_or(Sizes());
  const Index batch_axes = attribute<Index>(op.node, "batch_dims", 0);
  const Index indexed = y.empty() ? -1 : y.back().constant().value_or(-1);
  if (indexed < 0 || batch_axes < 0 || batch_axes + indexed > std::ssize(x)) return {};
  y.insert(y.erase(y.end() - 1), x.begin() + batch_axes + indexed, x.end());
  return {std::move(y)};
}

Outputs of_non_zero(const Operands& /*op*/, Findings& /*findings*/, Sizes x) {  // NOLINT
  return {Sizes{std::ssize(x), Length::unknown()}};
}

Outputs as_second_input(const Operands& op, Findings& /*findings*/, Sizes /*x*/) {  // NOLINT
  return {op.fact(1).sizes};
}

Outputs of_shape(const Operands& op, Findings& /*findings*/, Sizes x) {  // NOLINT
  return {Sizes{std::ssize(sizes_in_shape_op(op.node, x))}};
}

Outputs of_filled(const Operands& op, Findings& /*findings*/, Sizes /*x*/) {  // NOLINT
  return {op.wholes(0, "")};
}

Outputs of_range(const Operands& op, Findings& /*findings*/, Sizes /*x*/) {  // NOLINT
  const auto scalar = [&](std::size_t position) {
    const auto values = op.has(position) ? op.wholes(position, "") : std::nullopt;
    return values && values->size() == 1 ? values->front() : Length::unknown();
  };
  const Index step = scalar(2).constant().value_or(0);
  return {
      Sizes{larger(ceil_div((scalar(1) - scalar(0)) * (step < 0 ? -1 : 1), std::abs(step)), 0)}};
}

SizeRule rule_for(const Node& node) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, SizeRule> table;
    const auto add = [&](SizeRule rule, std::initializer_list<std::string_view> ops) {
      for (const std::string_view op : ops) table[op] = rule;
    };
    add(as_first_input, {"Acos",
                         "Acosh",
                         "Asin",
                         "Asinh",
                         "Atan",
                         "Atanh",
                         "Bernoulli",
                         "Cast",
                         "CastLike",
                         "Cosh",
                         "CumSum",
                         "Dropout",
                         "DynamicQuantizeLinear",
                         "EyeLike",
                         "Hardmax",
                         "Identity",
                         "IsInf",
                         "IsNaN",
                         "LogSoftmax",
                         "LRN",
                         "MeanVarianceNormalization",
                         "Not",
                         "RandomNormalLike",
                         "RandomUniformLike",
                         "ReverseSequence",
                         "ScatterElements",
                         "ScatterND",
                         "Shrink",
                         "Sinh",
                         "Tan",
                         "ThresholdedRelu",
                         "Trilu"});
    add(as_all_inputs, {"And", "BitShift", "BitwiseAnd", "BitwiseOr", "Equal", "Greater",
                        "GreaterOrEqual", "Less", "LessOrEqual", "Mod", "Or", "Xor"});
    add(as_second_input, {"GatherElements"});
    add(of_channel_norm, {"BatchNormalization", "InstanceNormalization"});
    add(of_sliding, {"AveragePool", "Conv", "ConvInteger", "ConvTranspose", "LpPool", "MaxPool",
                     "QLinearConv"});
    add(of_global_pool, {"GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool"});
    add(of_matmul, {"Gemm", "MatMul", "MatMulInteger", "QLinearMatMul"});
    add(of_recurrent, {"GRU", "LSTM", "RNN"});
    add(of_reduction, {"ArgMax", "ArgMin"});
    table.insert({{"Concat", of_concat},
                  {"ConstantOfShape", of_filled},
                  {"Einsum", of_einsum},
                  {"Expand", of_expand},
                  {"Flatten", of_flatten},
                  {"Gather", of_gather},
                  {"GatherND", of_gather_nd},
                  {"NonZero", of_non_zero},
                  {"Pad", of_pad},
                  {"Range", of_range},
                  {"Reshape", of_reshape},
                  {"Resize", of_resize},
                  {"Shape", of_shape},
                  {"Slice", of_slice},
                  {"Split", of_split},
                  {"Squeeze", of_squeeze},
                  {"STFT", of_stft},
                  {"Tile", of_tile},
                  {"Transpose", of_transpose},
                  {"Unsqueeze", of_unsqueeze}});
    return table;
  }();
  if (const auto found = by_name.find(node.op); found != by_name.end() && node.domain.empty())
    return found->second;
  if (node.op.starts_with("Reduce") && node.domain.empty()) return of_reduction;
  const Op& op = op_of(node);
  if (op.treats_elements_alike()) return as_all_inputs;
  const bool keeps_shape = op.family == Family::Rounding || op.family == Family::GroupNorm ||
                           op.family == Family::AcrossChannels;
  return keeps_shape ? as_first_input : nullptr;
}

/// Where a Slice's bound lands on an axis of that size.
Length clamped_bound(const Length& bound, const Length& size, const Length& lowest,
                     const Length& highest) {
  const auto constant = bound.constant();
  if (constant && *constant >= kEndless) return highest;
  if (constant && *constant <= -kEndless) return lowest;
  return smaller(larger(bound + (size * is_positive(-bound)), lowest), highest);
}

}  // namespace

std::optional<std::vector<Kept>> kept_by_slice(const Operands& slice) {
  const auto& sizes = slice.fact(0).sizes;
  const auto begins = slice.wholes(1, "starts");
  const auto ends = slice.wholes(2, "ends");
  if (!sizes || !begins || !ends || begins->size() != ends->size()) return std::nullopt;
  const auto axes = slice.axes(3, std::ssize(*sizes), first_integers(std::ssize(*begins)));
  const auto steps = slice.constants(4, "", Shape(begins->size(), 1));
  if (!axes || !steps || axes->size() != begins->size() || steps->size() != begins->size())
    return std::nullopt;
  std::vector<Kept> kept;
  for (const Length& size : *sizes) kept.push_back({0, size});
  for (std::size_t i = 0; i < axes->size(); ++i) {
    const Length& size = (*sizes)[(*axes)[i]];
    const Index step = std::clamp((*steps)[i], -kEndless, kEndless);
    if (step == 0) return std::nullopt;
    const Length highest = step > 0 ? size : size - 1;
    kept[(*axes)[i]] = {clamped_bound((*begins)[i], size, 0, highest),
                        clamped_bound((*ends)[i], size, step > 0 ? 0 : -1, highest), step};
  }
  return kept;
}

std::optional<std::vector<std::pair<Length, Length>>> pads_by_axis(const Operands& pad) {
  const auto& sizes = pad.fact(0).sizes;
  if (!is_op(pad.node, "Pad") || !sizes) return std::nullopt;
  const auto amounts = pad.wholes(1, "pads");
  const auto axes = pad.axes(3, std::ssize(*sizes), first_integers(std::ssize(*sizes)));
  if (!amounts || !axes || amounts->size() != 2 * axes->size()) return std::nullopt;
  std::vector<std::pair<Length, Length>> pads(sizes->size());
  for (std::size_t i = 0; i < axes->size(); ++i)
    pads[(*axes)[i]] = {(*amounts)[i], (*amounts)[i + axes->size()]};
  return pads;
}

Sizes sizes_in_shape_op(const Node& node, const Sizes& sizes) {
  const Index rank = std::ssize(sizes);
  const auto bound = [&](std::string_view name, Index fallback) {
    const Index stated = attribute(node, name, fallback);
    return std::clamp<Index>(stated < 0 ? stated + rank : stated, 0, rank);
  };
  const Index start = bound("start", 0);
  return {sizes.begin() + start, sizes.begin() + std::max(start, bound("end", rank))};
}

std::vector<std::optional<Sizes>> sizes_by_rule(const Operands& operands, Findings& findings) {
  if (is_op(operands.node, "Size")) return {Sizes()};
  const SizeRule rule = rule_for(operands.node);
  auto x = operands.fact(0).sizes;
  // A convolution's weights reveal the rank, and so the channels, of an unknown op's output.
  if (!x && op_of(operands.node).family == Family::Convolution && operands.fact(1).sizes)
    x = Sizes(operands.fact(1).sizes->size(), Length::unknown());
  return rule != nullptr && x ? rule(operands, findings, std::move(*x)) : Outputs();
}

}  // namespace wavefold
