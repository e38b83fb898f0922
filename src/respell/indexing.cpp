// Gathers and scatters whose indices are constant, and tables that are read through a one-hot.
#include <algorithm>

#include "respell/rows.h"

namespace wavefold {
namespace {

constexpr std::size_t kMostSlices = 8;
constexpr Index kUsualRank = 4;
constexpr int kMostScattersInARow = 64;

/// The indices from `begin` up to `end` along one axis, and all of every other.
struct Stretch {
  Index axis = 0;
  Index begin = 0;
  Index end = 0;
};

/// None unless the ScatterND overwrites one stretch, in order.
std::optional<Stretch> overwritten_by(const Speller& speller, const Node& scatter) {
  const auto indices = integers_of(speller.source, input_at(scatter, 1));
  if (!indices || indices->empty() || speller.rank(scatter.inputs[1]) == 0 ||
      input_at(scatter, 2) == kNoTensor || !speller.is_plain_float(scatter.inputs[0]) ||
      attribute<std::string>(scatter, "reduction", "none") != "none") {
    return std::nullopt;
  }
  const Shape data = speller.shape(scatter.inputs[0]);
  const Index depth = speller.shape(scatter.inputs[1]).back();
  const Index count = std::ssize(*indices) / depth;
  const auto at = [&](Index place, Index axis) {
    return positive_axis((*indices)[(place * depth) + axis], data.at(axis));
  };
  Stretch stretch{0, 0, data.at(0)};
  for (Index axis = 0; axis < depth; ++axis) {
    if (at(0, axis) != 0 || at(count - 1, axis) != data[axis] - 1)
      stretch = {axis, at(0, axis), at(count - 1, axis) + 1};
  }
  if (stretch.begin < 0 || stretch.end <= stretch.begin || stretch.end > data[stretch.axis])
    return std::nullopt;
  const Shape box =
      with_size({data.begin(), data.begin() + depth}, stretch.axis, stretch.end - stretch.begin);
  if (count != element_count(box)) return std::nullopt;
  for (Index place = 0; place < count; ++place) {
    Index rest = place;
    for (Index axis = depth - 1; axis >= 0; rest /= box[axis--]) {
      if (at(place, axis) != (rest % box[axis]) + (axis == stretch.axis ? stretch.begin : 0))
        return std::nullopt;
    }
  }
  return stretch;
}

/// The compiler is hundreds of times slower to cut and join at rank 5, so the axes on each side of
/// `axis` are merged until there are 4.
std::pair<Shape, Index> within_rank_4(Shape shape, Index axis) {
  while (std::ssize(shape) > kUsualRank) {
    const Index first = axis > 1 ? 0 : axis + 1;
    shape[first] *= shape[first + 1];
    shape.erase(shape.begin() + first + 1);
    if (first < axis) --axis;
  }
  return {shape, axis};
}

/// Slices a stretch out of `x`, which holds the elements of `shape` but may be shaped differently.
TensorId cut(Speller& speller, TensorId x, const Shape& shape, Stretch stretch) {
  const auto [view, axis] = within_rank_4(shape, stretch.axis);
  return speller.slice(speller.reshape(x, view), axis, stretch.begin, stretch.end);
}

/// Appends the pieces of a stretch of `x`. Where a ScatterND wrote `x`, each piece is read from
/// that ScatterND's data or updates instead.
void read_stretch(Speller& speller, TensorId x, Stretch wanted, std::vector<TensorId>& pieces,
                  int depth = 0) {
  const auto [axis, begin, end] = wanted;
  if (begin >= end) return;
  const Node* scatter = depth < kMostScattersInARow ? speller.writer_of(x, {"ScatterND"}) : nullptr;
  const auto written = scatter == nullptr ? std::nullopt : overwritten_by(speller, *scatter);
  if (!written || written->axis != axis) {
    pieces.push_back(cut(speller, x, speller.shape(x), wanted));
    return;
  }
  speller.cover(*scatter);
  const TensorId old = scatter->inputs[0];
  read_stretch(speller, old, {axis, begin, std::min(end, written->begin)}, pieces, depth + 1);
  if (begin < written->end && end > written->begin) {
    const Shape shape = with_size(speller.shape(x), axis, written->end - written->begin);
    const Stretch inside{axis, std::max(begin, written->begin) - written->begin,
                         std::min(end, written->end) - written->begin};
    pieces.push_back(cut(speller, speller.ahead_of_reshapes(scatter->inputs[2]), shape, inside));
  }
  read_stretch(speller, old, {axis, std::max(begin, written->end), end}, pieces, depth + 1);
}

bool give_stretches(Speller& speller, TensorId x, const std::vector<Stretch>& stretches) {
  std::vector<TensorId> pieces;
  for (const Stretch& stretch : stretches) read_stretch(speller, x, stretch, pieces);
  return speller.give(
      speller.concat(pieces, within_rank_4(speller.shape(x), stretches.at(0).axis).second));
}

/// The Gather's indices, with negative ones resolved. None if they are computed at run time, or out
/// of range.
std::optional<Shape> gathered_indices(const Speller& speller, Index axis) {
  auto indices = integers_of(speller.source, speller.input(1));
  if (!indices) return std::nullopt;
  const Index size = speller.size(speller.input(), axis);
  for (Index& index : *indices) {
    index = positive_axis(index, size);
    if (index < 0 || index >= size) return std::nullopt;
  }
  return indices;
}

Index gathered_axis(const Speller& speller) {
  return speller.axis_of(speller.input(), attribute<Index>(speller.node(), "axis", 0));
}

/// The ids behind a one-hot. Ids from `first` on pick the rows of a table, and any id out of range
/// picks zeros.
struct Choice {
  TensorId ids;
  Index first;
  bool counts_from_end;
};

std::optional<Choice> choice_behind(Speller& speller, TensorId one_hot, Index rows) {
  if (const Node* cast = speller.cover(one_hot, {"Cast"})) one_hot = cast->inputs[0];
  const Node* writer = speller.cover(one_hot, {"Equal", "OneHot"});
  if (writer == nullptr || input_at(*writer, 1) == kNoTensor) return std::nullopt;
  if (writer->op == "OneHot") {
    const TensorId values = input_at(*writer, 2);
    const bool is_plain = speller.floats_of(values) == std::vector{0.0F, 1.0F} ||
                          integers_of(speller.source, values) == Shape{0, 1};
    const Index axis = speller.axis_of(one_hot, attribute<Index>(*writer, "axis", -1));
    if (!is_plain || axis + 1 != speller.rank(one_hot)) return std::nullopt;
    return Choice{writer->inputs[0], -rows, true};
  }
  const std::size_t side = speller.is_plain_constant(writer->inputs[0]) ? 0 : 1;
  const TensorId ids = writer->inputs[1 - side];
  const auto listed = integers_of(speller.source, writer->inputs[side]);
  if (!listed || std::ssize(*listed) != rows || speller.rank(writer->inputs[side]) == 0 ||
      speller.shape(writer->inputs[side]).back() != rows ||
      element_count(speller.shape(ids)) * rows != element_count(speller.shape(one_hot)) ||
      std::abs(listed->front()) > kMostWrittenWeights ||
      *listed != Run{listed->front(), rows}.indices()) {
    return std::nullopt;
  }
  return Choice{ids, listed->front(), false};
}

}  // namespace

bool write_gather_as_slices(Speller& speller) {
  const Index axis = gathered_axis(speller);
  const auto indices = gathered_indices(speller, axis);
  if (!indices || !speller.is_plain_float(speller.input()) ||
      std::ssize(speller.output_shape()) > kHighestRank)
    return false;
  std::vector<Stretch> runs;
  for (const Index index : *indices) {
    if (runs.empty() || runs.back().end != index) runs.push_back({axis, index, index});
    ++runs.back().end;
  }
  return runs.size() <= kMostSlices && give_stretches(speller, speller.input(), runs);
}

bool write_scatter_as_concat(Speller& speller) {
  const auto written = overwritten_by(speller, speller.node());
  return written && give_stretches(speller, speller.node().outputs.at(0),
                                   {{written->axis, 0, speller.output_shape()[written->axis]}});
}

bool write_slice_of_scatter(Speller& speller) {
  const Node* scatter = speller.writer_of(speller.input(), {"ScatterND"});
  const auto written = scatter == nullptr ? std::nullopt : overwritten_by(speller, *scatter);
  const auto runs = sliced_runs(speller.source, speller.node());
  if (!written || !runs || std::ranges::count(*runs, 1, &Run::step) != std::ssize(*runs))
    return false;
  const Run run = (*runs)[written->axis];
  return speller.output_shape() ==
             with_size(speller.shape(speller.input()), written->axis, run.count) &&
         give_stretches(speller, speller.input(),
                        {{written->axis, run.first, run.first + run.count}});
}

/// The table gets a row of zeros at each end, for the ids that match no row.
bool write_one_hot_as_gather(Speller& speller) {
  if (speller.writer_of(speller.input(), {"Cast", "OneHot"}) == nullptr) return false;
  const auto table = speller.floats_of(speller.input(1));
  constexpr Index kOpsetWithIntegerClip = 12;
  if (!table || speller.opset() < kOpsetWithIntegerClip || speller.rank(speller.input(1)) != 2)
    return false;
  const Index rows = speller.size(speller.input(1), 0);
  const Index width = speller.size(speller.input(1), 1);
  const auto choice = choice_behind(speller, speller.input(), rows);
  if (!choice || (speller.type(choice->ids) != ElementType::Int32 &&
                  speller.type(choice->ids) != ElementType::Int64))
    return false;
  std::vector<float> padded(width);
  for (int copy = choice->counts_from_end ? 2 : 1; copy > 0; --copy)
    padded.insert(padded.end(), table->begin(), table->end());
  padded.resize(padded.size() + width);
  const Index count = std::ssize(padded) / width;
  Shape shape = speller.output_shape();
  TensorId ids =
      speller.reshape(speller.ahead_of_reshapes(choice->ids), {shape.begin(), shape.end() - 1});
  const TensorId lowest = speller.integer(choice->first - 1, ids);
  ids = speller.apply("Clip", {ids, lowest, speller.integer(choice->first + count - 2, ids)});
  return speller.give(speller.compute(
      {.op = "Gather",
       .inputs = {speller.floats(std::move(padded), {count, width}, speller.input(1)),
                  speller.apply("Sub", {ids, lowest})}},
      std::move(shape)));
}

/// Drops the axes of size 1, and merges axes that stay adjacent through the Transpose.
bool write_transpose_in_fewer_axes(Speller& speller) {
  const bool ends_in_reshape = speller.node().op != "Transpose";
  const Node* transpose =
      ends_in_reshape ? speller.cover(speller.input(), {"Transpose"}) : &speller.node();
  if (transpose == nullptr) return false;
  const TensorId x = transpose->inputs[0];
  const Shape shape = speller.shape(x);
  Shape order = attribute<Shape>(*transpose, "perm", {});
  if (speller.rank(x) <= kUsualRank || !speller.is_plain_float(x) ||
      !std::ranges::is_permutation(order, first_integers(speller.rank(x)))) {
    return false;
  }
  std::erase_if(order, [&](Index axis) { return shape[axis] == 1; });
  Shape kept = order;
  std::ranges::sort(kept);
  Shape sizes;
  Shape firsts;  // For each merged axis, the first of the input's axes in it.
  for (std::size_t i = 0; i < kept.size(); ++i) {
    const auto place = std::ranges::find(order, kept[i]);
    if (i == 0 || place == order.begin() || place[-1] != kept[i - 1]) {
      sizes.push_back(1);
      firsts.push_back(kept[i]);
    }
    sizes.back() *= shape[kept[i]];
  }
  Shape merged;
  for (const Index axis : order) {
    if (const auto found = std::ranges::find(firsts, axis); found != firsts.end())
      merged.push_back(found - firsts.begin());
  }
  if (std::ssize(merged) == speller.rank(x)) return false;
  const TensorId source = speller.ahead_of_reshapes(x);
  return speller.give(
      merged.size() < 2 ? source : speller.transpose(speller.reshape(source, sizes), merged));
}

}  // namespace wavefold
