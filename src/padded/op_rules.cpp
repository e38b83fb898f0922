#include "padded/op_rules.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/einsum.h"
#include "graph/operands.h"
#include "graph/ops.h"
#include "graph/weights.h"
#include "lengths/rules.h"

namespace wavefold {
namespace {

// Each sample that a Pad copies takes a few ops, since only a mask says where the signal ends.
constexpr Index kMostCopies = 16;

/// Each rule fills `outcome_`, and gives false if the op cannot be padded.
class OpRule {
 public:
  OpRule(const OpenModel& model, const Node& node, const std::map<TensorId, Tails>& operands,
         LengthRange& range)
      : model_(model),
        node_(node),
        op_(model.graph, model.lengths, node),
        operands_(operands),
        range_(range),
        y_(*model.lengths.facts[node.outputs[0]].sizes),
        outcome_{.tails = Tails(y_.size())} {}

  std::optional<OpOutcome> apply() && {
    return by_name() ? std::optional(std::move(outcome_)) : std::nullopt;
  }

 private:
  bool by_name() {
    if (is_one_of(node_, {"And", "Cast", "Equal", "Expand", "Greater", "GreaterOrEqual", "IsNaN",
                          "Less", "LessOrEqual", "Not", "Or"}))
      return elementwise();
    if (is_one_of(node_, {"GlobalMaxPool", "ReduceMax", "ReduceMin"})) return reduction();
    if (is_op(node_, "LogSoftmax")) return across_one_axis();
    if (is_op(node_, "Mod")) return model_.follows_from_lengths(node_) && elementwise();
    if (is_op(node_, "Gemm")) return gemm();
    if (is_op(node_, "Gather")) return gather();
    if (is_op(node_, "Range")) return range();
    if (is_op(node_, "ConstantOfShape")) return true;
    if (is_op(node_, "Einsum")) return has_fixed_sizes() || einsum();
    if (is_op(node_, "Trilu"))
      return keeps_offsets() && model_.follows_from_lengths(node_) && has_plain_tails();
    if (is_op(node_, "Tile")) return has_fixed_sizes();
    return by_family();
  }

  bool by_family() {
    switch (op_of(node_).family) {
      case Family::Convolution:
      case Family::Pool:
        return sliding();
      case Family::MatMul:
        return matmul();
      case Family::Resize:
        return resize();
      case Family::Elementwise:
      case Family::Where:
        return elementwise();
      case Family::Reshape:
        return reshape();
      case Family::Transpose:
        return transpose();
      case Family::Slice:
        return slice();
      case Family::Split:
        return keeps_tails() && !varies(axis(0));
      case Family::Concat:
        return concat();
      case Family::Pad:
        return pad();
      case Family::BatchNorm:
        return keeps_offsets() && !varies(1);
      case Family::InstanceNorm:
      case Family::GroupNorm:
        return norm_over_time();
      case Family::AcrossChannels:
        return across_one_axis();
      case Family::Reduce:
        return reduction();
      default:
        return false;
    }
  }

  [[nodiscard]] const Sizes& sizes(std::size_t position = 0) const {
    return *op_.fact(position).sizes;
  }
  [[nodiscard]] const Tails& tails(std::size_t position = 0) const {
    return operands_.at(node_.inputs[position]);
  }
  [[nodiscard]] Index rank() const { return std::ssize(sizes()); }
  [[nodiscard]] bool varies(Index axis) const { return sizes()[axis].varies(); }
  [[nodiscard]] Index axis(Index fallback) const {
    return axis_within(attribute(node_, "axis", fallback), rank()).value_or(0);
  }
  [[nodiscard]] Shape open_among(const Shape& axes) const {
    Shape open;
    std::ranges::copy_if(axes, std::back_inserter(open), [&](Index own) { return varies(own); });
    return open;
  }
  [[nodiscard]] Shape axes_from(Index first) const {
    Shape axes(std::max<Index>(rank() - first, 0));
    std::iota(axes.begin(), axes.end(), first);
    return axes;
  }
  [[nodiscard]] bool has_fixed_sizes() const {
    return std::ranges::none_of(reads_of(node_), [&](TensorId id) { return model_.varies(id); });
  }
  [[nodiscard]] bool has_fixed_parameters() const {
    return std::ranges::none_of(node_.inputs.begin() + 1, node_.inputs.end(), [&](TensorId id) {
      return id != kNoTensor && !model_.lengths.open_axes(id).empty();
    });
  }

  bool has_plain_tails() {
    return std::ranges::all_of(tails(),
                               [&](const Tail& own) { return range_.is_steady(own.offset); });
  }

  bool keeps_tails() {
    if (sizes().size() != y_.size()) return false;
    outcome_.tails = tails();
    return true;
  }

  bool keeps_offsets() {
    if (!keeps_tails() || !has_fixed_parameters()) return false;
    for (Tail& tail : outcome_.tails) tail.is_zero = false;
    return true;
  }

  /// Requests a mask on the input's `axes`, unless none is needed. A mask says only where an axis
  /// ends, so the true elements must come first.
  bool mask(std::size_t position, const Shape& axes, Fill fill = Fill::Zero) {
    const Tails& own = tails(position);
    if (axes.empty() || (fill == Fill::Zero && axes.size() == 1 && own[axes[0]].is_zero))
      return true;
    outcome_.masks.push_back({position, axes, fill});
    return is_float(model_.graph.tensors[node_.inputs[position]].type) &&
           std::ranges::all_of(axes, [&](Index axis) {
             return range_.is_steady(own[axis].offset) && range_.law_of(sizes(position)[axis]);
           });
  }

  /// Aligns an input's axis with the output's axis, unless it is broadcast. Returns false if their
  /// sizes or offsets disagree.
  bool meet(std::size_t position, Index from, Index to) {
    const Length& size = sizes(position)[from];
    if (size.constant() == 1) return true;
    const Length& offset = tails(position)[from].offset;
    if (has_met_.insert(to).second) outcome_.tails[to].offset = offset;
    return range_.is_zero(size - y_[to]) && range_.is_steady(offset - outcome_.tails[to].offset);
  }

  /// Applies `meet` to all but the input's last `spared` axes, aligned at the right as in
  /// broadcasting.
  bool meet_leading(std::size_t position, Index spared = 0) {
    const Index own = std::ssize(sizes(position));
    for (Index axis = 0; axis < own - spared; ++axis) {
      if (!meet(position, axis, axis + std::ssize(y_) - own)) return false;
    }
    return true;
  }

  bool elementwise() {
    for (std::size_t position = 0; position < node_.inputs.size(); ++position) {
      if (operands_.contains(node_.inputs[position]) && !meet_leading(position)) return false;
    }
    const bool keeps_zero = op_of(node_).has(kRectifies) || is_op(node_, "Cast");
    return !keeps_zero || keeps_tails();
  }

  /// Both factors are masked along the summed axis, since a tail may hold NaN, which a zero in the
  /// other factor would not remove. A constant's tail holds no NaN.
  bool matmul() {
    if (rank() < 2 || sizes(1).size() < 2) return has_fixed_sizes();
    const std::array<Index, 2> summed{rank() - 1, std::ssize(sizes(1)) - 2};
    const Index last = std::ssize(y_) - 1;
    if (!meet_leading(0, 2) || !meet_leading(1, 2) || !meet(0, rank() - 2, last - 1) ||
        !meet(1, summed[1] + 1, last) ||
        !range_.is_zero(sizes()[summed[0]] - sizes(1)[summed[1]]) ||
        !range_.is_steady(tails()[summed[0]].offset - tails(1)[summed[1]].offset)) {
      return false;
    }
    for (const std::size_t side : {0, 1}) {
      const bool is_finite = model_.is_from_length[node_.inputs[side]] &&
                             !model_.is_from_length[node_.inputs[1 - side]];
      if (sizes(side)[summed[side]].varies() && !is_finite && !mask(side, {summed[side]}))
        return false;
    }
    return true;
  }

  bool einsum() {
    const std::vector<std::string> terms = einsum_letters(node_);
    if (terms.size() != 3) return false;
    for (const std::size_t side : {0, 1}) {
      if (terms[side].size() != sizes(side).size()) return false;
      Shape summed;
      for (Index axis = 0; axis < std::ssize(terms[side]); ++axis) {
        const std::size_t kept = terms[2].find(terms[side][axis]);
        if (kept != std::string::npos && !meet(side, axis, static_cast<Index>(kept))) return false;
        if (kept == std::string::npos && sizes(side)[axis].varies()) summed.push_back(axis);
      }
      if (!mask(side, summed)) return false;
    }
    return true;
  }

  bool gemm() {
    const Index rows = attribute<Index>(node_, "transA", 0) != 0 ? 1 : 0;
    return rank() == 2 && has_fixed_parameters() && !varies(1 - rows) && meet(0, rows, 0);
  }

  bool sliding() {
    if (!keeps_offsets() || rank() < 3 || varies(1)) return false;
    const Slides slides(node_, rank() - 2);
    const auto mode = attribute<std::string>(node_, "auto_pad", "NOTSET");
    const bool is_transposed = is_op(node_, "ConvTranspose");
    const bool is_pool = op_of(node_).family == Family::Pool;
    Shape padded;
    for (const Index axis : open_among(axes_from(2))) {
      const bool pads_itself = mode.starts_with("SAME");
      if (!range_.is_steady(tails()[axis].offset) ||
          (pads_itself && (is_transposed || slides.stride(axis - 2) > 1)) ||
          (is_pool && !has_whole_windows(slides, axis))) {
        return false;
      }
      if (is_transposed || pads_itself || slides.pad_after(axis - 2) > 0) padded.push_back(axis);
    }
    if (is_op(node_, "MaxPool")) return mask(0, padded, Fill::Lowest);
    const bool counts_padding = !is_pool || attribute<Index>(node_, "count_include_pad", 0) != 0;
    return (padded.empty() || counts_padding) && mask(0, padded);
  }

  /// Whether no window of the pool hangs over the end of its padding.
  bool has_whole_windows(const Slides& slides, Index axis) {
    const auto kernel = attribute<Shape>(node_, "kernel_shape", {});
    const Index own = axis - 2;
    return own < std::ssize(kernel) &&
           range_.is_at_most(((y_[axis] - 1) * slides.stride(own)) +
                                 ((kernel[own] - 1) * slides.dilation(own)) + 1,
                             sizes()[axis] + slides.pad_before(own) + slides.pad_after(own));
  }

  /// A Resize can be padded only if it repeats each sample, since other modes read beyond the last
  /// sample.
  bool resize() {
    if (has_fixed_sizes()) return true;
    const auto places =
        attribute<std::string>(node_, "coordinate_transformation_mode", "half_pixel");
    const auto rounds = attribute<std::string>(node_, "nearest_mode", "round_prefer_floor");
    const bool repeats =
        attribute<std::string>(node_, "mode", "nearest") == "nearest" &&
        (places == "asymmetric" ? rounds == "floor"
                                : places == "half_pixel" && rounds != "floor" && rounds != "ceil");
    return repeats && keeps_tails() && has_plain_tails() && model_.why_by_length(node_).empty();
  }

  /// An open axis survives a Reshape if the same number of elements lie ahead of it in the input
  /// and in the output. The axis may then also absorb the axes after it, or split some off.
  bool reshape() {
    const Shape from = model_.lengths.open_axes(node_.inputs[0]);
    const Shape to = model_.lengths.open_axes(node_.outputs[0]);
    if (from.size() != to.size()) return false;
    const auto fixed_ahead = [](const Sizes& sizes, Index axis) {
      Index count = 1;
      for (const Length& size : std::span(sizes).first(axis)) count *= size.constant().value_or(1);
      return count;
    };
    for (std::size_t i = 0; i < from.size(); ++i) {
      const Tail& tail = outcome_.tails[to[i]] = tails()[from[i]];
      const bool may_regroup = i + 1 == from.size() && range_.is_steady(tail.offset);
      if (fixed_ahead(sizes(), from[i]) != fixed_ahead(y_, to[i]) ||
          !(may_regroup || range_.is_zero(sizes()[from[i]] - y_[to[i]]))) {
        return false;
      }
    }
    return true;
  }

  bool transpose() {
    Shape order = axes_from(0);
    std::ranges::reverse(order);
    order = attribute(node_, "perm", order);
    if (!std::ranges::is_permutation(order, axes_from(0))) return false;
    std::ranges::transform(order, outcome_.tails.begin(), [&](Index own) { return tails()[own]; });
    return true;
  }

  bool slice() {
    const auto kept = kept_by_slice(op_);
    if (!kept || !keeps_tails()) return false;
    for (Index axis = 0; axis < rank(); ++axis) {
      const auto& [begin, end, step] = (*kept)[axis];
      Tail& tail = outcome_.tails[axis];
      if (!varies(axis) && !begin.varies() && !end.varies()) continue;
      tail = {tail.offset - begin,
              tail.is_zero && step == 1 && range_.is_zero(y_[axis] - sizes()[axis])};
      if (step < 0 || (step > 1 && !range_.is_steady(tail.offset))) return false;
    }
    return true;
  }

  /// Along time, only the last part may have a tail.
  bool concat() {
    const Index joined = axis(0);
    for (std::size_t position = 0; position < node_.inputs.size(); ++position) {
      if (sizes(position).size() != y_.size()) return false;
      for (Index axis = 0; axis < rank(); ++axis) {
        if (axis != joined && !meet(position, axis, axis)) return false;
      }
      const bool is_last = position + 1 == node_.inputs.size();
      if (!range_.is_steady(is_last ? tails(position)[joined].offset : sizes(position)[joined]))
        return false;
    }
    return true;
  }

  bool pad() {
    const auto pads = pads_by_axis(op_);
    if (!pads || !keeps_tails() || model_.varies(input_at(node_, 2))) return false;
    const auto mode = attribute<std::string>(node_, "mode", "constant");
    const bool has_zeros = pads_with_zeros(model_.graph, node_);
    Shape ends;
    for (Index axis = 0; axis < rank(); ++axis) {
      const auto& [before, after] = (*pads)[axis];
      Tail& tail = outcome_.tails[axis];
      // If an axis grows at its start, padding there would overlap the axis's tail.
      if (!range_.is_zero(before) && varies(axis) &&
          !(range_.is_steady(before) && range_.is_steady(tail.offset))) {
        return false;
      }
      if (mode != "constant" && !(range_.is_steady(before) && range_.is_steady(after)))
        return false;
      if (varies(axis) && !range_.is_at_most(after, 0)) ends.push_back(axis);
      const bool is_masked = !ends.empty() && ends.back() == axis && range_.is_at_most(0, after);
      tail = {tail.offset + before, has_zeros && (is_masked || (tail.is_zero && after == 0))};
    }
    if (mode == "constant") return mask(0, ends, has_zeros ? Fill::Zero : Fill::PadValue);
    return mode != "wrap" ? copies_at_end(*pads, ends) : has_fixed_sizes();
  }

  bool copies_at_end(const std::vector<std::pair<Length, Length>>& pads, const Shape& ends) {
    if (ends.empty()) return true;
    const auto is_padded = [](const auto& own) { return own.first != 0 || own.second != 0; };
    const auto& [before, after] = pads[ends[0]];
    return std::ranges::count_if(pads, is_padded) == 1 && range_.is_at_most(0, before) &&
           range_.is_at_most(after, kMostCopies) && mask(0, ends, Fill::Copies);
  }

  bool gather() {
    const Index picked = axis(0);
    if (varies(picked) || !model_.is_steady(node_.inputs[1])) return false;
    outcome_.tails = tails();
    outcome_.tails.insert(outcome_.tails.erase(outcome_.tails.begin() + picked), sizes(1).size(),
                          {});
    return true;
  }

  /// Each element of a Range equals its distance from an origin that may move with the length.
  bool range() {
    const auto start = op_.wholes(0, "");
    const auto step = op_.constants(2, "");
    if (!start || !step || start->size() != 1 || step->size() != 1 || y_.size() != 1) return false;
    if (!start->front().varies()) return true;
    outcome_.tails[0].offset = -start->front() * step->front();
    return std::abs(step->front()) == 1;
  }

  bool norm_over_time() {
    if (!keeps_offsets() || rank() < 3 || varies(1)) return false;
    const Shape open = open_among(axes_from(2));
    if (open.empty()) return true;
    // The norm is rewritten, so it needs an entry in `masks` even where the tail is already zero.
    outcome_.masks.push_back({0, open});
    return rank() == 3 && !varies(0) && range_.is_steady(tails()[2].offset) &&
           range_.law_of(sizes()[2]);
  }

  bool across_one_axis() {
    const bool is_softmax = node_.op.ends_with("Softmax");
    const bool is_old = is_softmax && op_.opset() < kOpsetWithSoftmaxOnOneAxis;
    const Index first = axis(is_old ? 1 : -1);
    const bool is_one = (is_softmax && !is_old) || is_op(node_, "LpNormalization");
    const Shape open = open_among(is_one ? Shape{first} : axes_from(first));
    if (!keeps_offsets() || (!open.empty() && !is_softmax)) return false;
    if (open.size() == 1) outcome_.tails[open[0]].is_zero = is_op(node_, "Softmax");
    return mask(0, open, Fill::Ignored);
  }

  bool reduction() {
    auto axes = node_.op.starts_with("Global") ? axes_from(2) : op_.axes(1, rank());
    if (!axes || attribute<Index>(node_, "noop_with_empty_axes", 0) != 0) return has_fixed_sizes();
    if (axes->empty()) axes = axes_from(0);
    outcome_.tails.clear();
    for (Index axis = 0; axis < rank(); ++axis) {
      const bool is_reduced = std::ranges::count(*axes, axis) > 0;
      if (!is_reduced || rank() == std::ssize(y_))
        outcome_.tails.push_back({is_reduced ? 0 : tails()[axis].offset});
    }
    const Shape open = open_among(*axes);
    if (is_one_of(node_, {"GlobalMaxPool", "ReduceMax"})) return mask(0, open, Fill::Lowest);
    if (is_op(node_, "ReduceMin")) return mask(0, open, Fill::Highest);
    if (!mask(0, open)) return false;
    // A mean is rescaled, so it needs an entry in `masks` even where the tail is already zero.
    if (open.empty() || !outcome_.masks.empty()) return true;
    outcome_.masks.push_back({0, open});
    return range_.is_steady(tails()[open[0]].offset) && range_.law_of(sizes()[open[0]]);
  }

  const OpenModel& model_;
  const Node& node_;
  Operands op_;
  const std::map<TensorId, Tails>& operands_;
  LengthRange& range_;
  const Sizes& y_;
  OpOutcome outcome_;
  std::set<Index> has_met_;
};

}  // namespace

std::optional<OpOutcome> by_op_rule(const OpenModel& model, const Node& node,
                                    const std::map<TensorId, Tails>& operands, LengthRange& range) {
  return OpRule(model, node, operands, range).apply();
}

}  // namespace wavefold
