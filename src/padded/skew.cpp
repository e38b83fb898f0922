#include "padded/skew.h"

#include <algorithm>

#include "graph/ops.h"
#include "graph/weights.h"
#include "lengths/rules.h"

namespace wavefold {
namespace {

/// Follows the last two axes as one flat run of elements, in which the source's rows lie
/// `pitch_` apart.
class SkewReader {
 public:
  SkewReader(const OpenModel& model, LengthRange& range) : model_(model), range_(range) {}

  /// Reads the chain's first op, which must widen each row.
  bool begin(const Node& node) {
    const Sizes padded = sizes_of(node.outputs[0]);
    if (padded.size() < 2) return false;
    Length before;
    if (is_op(node, "Concat") && node.inputs.size() == 2) {
      const bool is_second = model_.is_from_length[node.inputs[0]];
      const auto axis = axis_within(attribute<Index>(node, "axis", 0), padded.size());
      if (axis != std::ssize(padded) - 1 || is_second == model_.is_from_length[node.inputs[1]])
        return false;
      skew_.source_position = is_second ? 1 : 0;
      before = is_second ? model_.size(node.inputs[0], *axis) : 0;
    } else if (const auto amounts = zeros_around_last_axis(node)) {
      before = *amounts;
      has_zeros_ = true;
    } else {
      return false;
    }
    leading_ = sizes_of(node.inputs[skew_.source_position]);
    if (leading_.size() != padded.size()) return false;
    columns_ = leading_.back();
    rows_ = leading_[leading_.size() - 2];
    leading_.resize(leading_.size() - 2);
    pitch_ = width_ = padded.back();
    start_ = -before;
    return rows_.varies() && columns_.varies() && range_.is_at_most(columns_, pitch_);
  }

  /// Reads the chain's next op. Returns false if the op does anything but reshape, pad or slice the
  /// flat run.
  bool follow(const Node& node) {
    const Sizes to = sizes_of(node.outputs[0]);
    const std::size_t rank = leading_.size();
    const auto is_same = [&](const Length& a, const Length& b) { return range_.is_zero(a - b); };
    if (to.size() <= rank || to.size() > rank + 2 ||
        !std::equal(leading_.begin(), leading_.end(), to.begin(), is_same)) {
      return false;
    }
    const bool is_flat = to.size() == rank + 1;
    if (is_op(node, "Reshape")) {
      width_ = to.back();
      return !has_gaps_;
    }
    if (const auto before = zeros_around_last_axis(node); before && is_flat) {
      start_ = start_ - *before;
      return !has_lost_some_;
    }
    const auto kept =
        is_op(node, "Slice") ? kept_by_slice({model_.graph, model_.lengths, node}) : std::nullopt;
    if (!kept || is_flat || std::ranges::any_of(*kept, [](auto& own) { return own.step != 1; }))
      return false;
    start_ = start_ + ((*kept)[rank].begin * width_) + kept->back().begin;
    has_gaps_ |= !is_same(to.back(), width_);
    has_lost_some_ = true;
    return true;
  }

  /// The skew that ends at `output`, if none of its rows runs into another row of the source.
  std::optional<Skew> ending_at(TensorId output) {
    const Sizes to = sizes_of(output);
    const Length slope = width_ - pitch_;
    if (to.size() != leading_.size() + 2 || !range_.is_zero(to[leading_.size()] - rows_) ||
        !range_.is_steady(slope)) {
      return std::nullopt;
    }
    const Length drift = (rows_ - 1) * slope.at(range_.longest());
    const Length lowest = start_ + smaller(drift, 0);
    const Length end = start_ + larger(drift, 0) + to.back();
    const auto stays_within = [&](const Length& margin) {
      return range_.is_at_most(-margin, lowest) && range_.is_at_most(end, columns_ + margin);
    };
    Skew skew = skew_;
    skew.reads_outside = !stays_within(0);
    if (skew.reads_outside && !(has_zeros_ && stays_within(pitch_ - columns_))) return std::nullopt;
    skew.output = output;
    skew.first = start_;
    skew.reads_all = range_.is_at_most(start_ + larger(drift, 0), 0) &&
                     range_.is_at_most(columns_, lowest + to.back());
    return skew;
  }

 private:
  [[nodiscard]] Sizes sizes_of(TensorId id) const {
    return model_.lengths.facts[id].sizes.value_or(Sizes());
  }

  /// How many zeros a Pad puts ahead of the last axis, if that is all that it pads.
  std::optional<Length> zeros_around_last_axis(const Node& node) {
    const auto pads = pads_by_axis({model_.graph, model_.lengths, node});
    if (!pads || pads->empty() || !pads_with_zeros(model_.graph, node)) return std::nullopt;
    for (const auto& [before, after] : std::span(*pads).first(pads->size() - 1)) {
      if (!range_.is_zero(before) || !range_.is_zero(after)) return std::nullopt;
    }
    const auto& [before, after] = pads->back();
    return range_.is_at_most(0, smaller(before, after)) ? std::optional(before) : std::nullopt;
  }

  const OpenModel& model_;
  LengthRange& range_;
  Skew skew_;
  Sizes leading_;
  Length rows_;
  Length columns_;
  Length pitch_;
  Length width_;  // How far apart the rows of the current tensor lie.
  Length start_;  // Where the current tensor starts, counted from the source's first element.
  bool has_zeros_ = false;
  bool has_gaps_ = false;
  bool has_lost_some_ = false;
};

}  // namespace

std::optional<Skew> skew_from(const OpenModel& model, std::int32_t start, const Marks& allowed,
                              LengthRange& range) {
  const std::vector<Node>& nodes = model.graph.nodes;
  SkewReader reader(model, range);
  if (!reader.begin(nodes[start])) return std::nullopt;
  std::vector<std::int32_t> chain{start};
  for (TensorId id = nodes[start].outputs[0]; !model.links.is_output[id];) {
    std::vector<std::int32_t> next = model.links.readers[id];
    std::erase_if(next, [&](std::int32_t index) { return is_op(nodes[index], "Shape"); });
    if (next.size() != 1 || !allowed[next[0]] || nodes[next[0]].inputs[0] != id ||
        (chain.size() == 1 && !is_op(nodes[next[0]], "Reshape")) ||
        !reader.follow(nodes[next[0]])) {
      break;
    }
    chain.push_back(next[0]);
    id = nodes[next[0]].outputs[0];
    if (auto skew = reader.ending_at(id)) {
      skew->nodes = std::move(chain);
      return skew;
    }
  }
  return std::nullopt;
}

}  // namespace wavefold
