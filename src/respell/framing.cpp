// Cutting a signal into frames and adding frames up again, as convolutions with weights of 0 and 1.
#include <algorithm>

#include "respell/rows.h"

namespace wavefold {
namespace {

/// Indices of the form `first + i * steps[0] + j * steps[1]`, with no step below 1.
struct Lattice {
  Index first = 0;
  std::array<Index, 2> counts{};
  std::array<Index, 2> steps{};

  /// The lattice as a sliding window, with the taps along axis `taps` and the windows along the
  /// other axis.
  [[nodiscard]] Slide slide(std::size_t taps) const {
    return {.kernel = counts.at(taps),
            .stride = steps.at(1 - taps),
            .dilation = steps.at(taps),
            .pad_before = -first};
  }
};

/// The lattice that the indices form in rows of `columns`. None if they form none, or if an index
/// lies outside an axis of this `size`.
std::optional<Lattice> lattice_of(std::span<const Index> indices, Index columns, Index size) {
  const auto is_inside = [&](Index index) { return index >= 0 && index < size; };
  if (indices.empty() || std::ssize(indices) % columns != 0 ||
      !std::ranges::all_of(indices, is_inside))
    return std::nullopt;
  const Index rows = std::ssize(indices) / columns;
  const Lattice lattice{
      indices[0],
      {rows, columns},
      {rows > 1 ? indices[columns] - indices[0] : 1, columns > 1 ? indices[1] - indices[0] : 1}};
  for (Index i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] !=
        lattice.first + (i / columns * lattice.steps[0]) + (i % columns * lattice.steps[1]))
      return std::nullopt;
  }
  return std::ranges::min(lattice.steps) >= 1 ? std::optional(lattice) : std::nullopt;
}

std::optional<Lattice> gathered_lattice(const Speller& speller, const Node& gather, Index axis) {
  const auto indices = integers_of(speller.source, input_at(gather, 1));
  if (!indices || speller.rank(gather.inputs[1]) != 2 ||
      speller.axis_of(gather.inputs[0], attribute<Index>(gather, "axis", 0)) != axis) {
    return std::nullopt;
  }
  return lattice_of(*indices, speller.size(gather.inputs[1], 1),
                    speller.size(gather.inputs[0], axis));
}

/// Weights of shape [channels x taps, channels or 1, kernel...], in which row `c * taps + t` picks
/// tap `t` of channel `c`. Unless `keeps_dilation`, the dilation is taken out of `slides` and
/// becomes gaps in the kernel.
TensorId tap_pickers(Speller& speller, TensorId like, Index channels, bool is_dense,
                     std::vector<Slide>& slides, bool keeps_dilation) {
  Shape places{0};
  Shape shape{channels, is_dense ? channels : 1};
  for (Slide& slide : slides) {
    const Index gap = keeps_dilation ? 1 : slide.dilation;
    const Index size = ((slide.kernel - 1) * gap) + 1;
    if (element_count(shape) > kMostWrittenWeights / size / slide.kernel) return kNoTensor;
    Shape longer;
    for (const Index place : places) {
      for (Index tap = 0; tap < size; tap += gap) longer.push_back((place * size) + tap);
    }
    places = std::move(longer);
    shape[0] *= slide.kernel;
    shape.push_back(size);
    slide.kernel = size;
    slide.dilation /= gap;
  }
  const Index area = element_count({shape.begin() + 2, shape.end()});
  std::vector<float> weights(element_count(shape));
  for (Index row = 0; row < shape[0]; ++row) {
    const Index channel = is_dense ? row / std::ssize(places) : 0;
    weights[(((row * shape[1]) + channel) * area) + places[row % std::ssize(places)]] = 1;
  }
  return speller.floats(std::move(weights), shape, like);
}

/// `frames` is [batch, channels x taps, windows...].
TensorId overlap_add(Speller& speller, TensorId frames, Index channels, std::vector<Slide> slides,
                     const Shape& sizes) {
  const TensorId weights = tap_pickers(speller, frames, channels, true, slides, false);
  return weights == kNoTensor
             ? kNoTensor
             : speller.convolve_transposed(frames, weights, kNoTensor, slides, sizes);
}

/// The lattice of a flat list of indices that runs through one frame after another.
std::optional<Lattice> frames_in(std::span<const Index> indices, Index size) {
  const auto last_of_frame =
      std::ranges::adjacent_find(indices, [](Index a, Index b) { return b != a + 1; });
  if (last_of_frame == indices.begin() || last_of_frame == indices.end()) return std::nullopt;
  return lattice_of(indices, last_of_frame - indices.begin() + 1, size);
}

/// The indices along `axis` of a ScatterElements, if they are the same on every other axis.
std::optional<Shape> common_indices(const Speller& speller, Index axis) {
  const auto all = integers_of(speller.source, speller.input(1));
  const Shape shape = speller.shape(speller.input(1));
  if (!all || shape != with_size(speller.output_shape(), axis, shape.at(axis))) return std::nullopt;
  const Index inner = element_count({shape.begin() + axis + 1, shape.end()});
  Shape indices(shape[axis]);
  for (Index i = 0; i < shape[axis]; ++i) indices[i] = (*all)[i * inner];
  for (Index i = 0; i < std::ssize(*all); ++i) {
    if ((*all)[i] != indices[i / inner % shape[axis]]) return std::nullopt;
  }
  return indices;
}

/// Like `common_indices`, for a ScatterND whose indices list every position on the axes before
/// `axis`, the last axis that it indexes.
std::optional<Shape> common_last_indices(const Speller& speller, Index axis) {
  const auto all = integers_of(speller.source, speller.input(1));
  const Shape data = speller.output_shape();
  if (!all || axis >= std::ssize(data)) return std::nullopt;
  const Index count = std::ssize(*all) / (axis + 1);
  const Index each = count / element_count({data.begin(), data.begin() + axis});
  if (each == 0 || count % each != 0) return std::nullopt;
  Shape indices(each);
  for (Index i = 0; i < count; ++i) {
    const auto place = std::span(*all).subspan(i * (axis + 1), axis + 1);
    Index ahead = 0;
    for (Index a = 0; a < axis; ++a) ahead = (ahead * data[a]) + floor_mod(place[a], data[a]);
    if (i < each) indices[i] = place[axis];
    if (ahead != i / each || place[axis] != indices[i % each]) return std::nullopt;
  }
  return indices;
}

}  // namespace

/// The variant says which axis of the indices runs over the taps.
bool write_gathered_frames(Speller& speller) {
  const TensorId x = speller.input();
  const Index axis = speller.axis_of(x, attribute<Index>(speller.node(), "axis", 0));
  const auto lattice = gathered_lattice(speller, speller.node(), axis);
  if (!lattice || !speller.is_plain_float(x) || std::ranges::min(lattice->counts) < 2) return false;
  const Shape shape = speller.shape(x);
  if (element_count({shape.begin() + axis + 1, shape.end()}) != 1 ||
      std::ssize(shape) >= kHighestRank)
    return false;
  const std::size_t taps = speller.variant() == 0 ? 1 : 0;
  std::vector slides{lattice->slide(taps)};
  if (slides[0].dilation > slides[0].stride && slides[0].kernel > lattice->counts.at(1 - taps))
    return false;
  const TensorId weights = tap_pickers(speller, x, 1, true, slides, true);
  if (weights == kNoTensor) return false;
  const TensorId rows = speller.reshape(x, {element_count(shape) / shape[axis], 1, shape[axis]});
  const TensorId y =
      speller.convolve(rows, weights, kNoTensor, slides, {lattice->counts.at(1 - taps)});
  return speller.give(taps == 1 ? speller.transpose(y, {0, 2, 1}) : y);
}

/// PyTorch exports its Unfold as two Gathers, a Transpose of rank 6 and a Reshape. The variant says
/// whether the convolution is grouped.
bool write_unfold(Speller& speller) {
  const Node* order = speller.cover(speller.input(), {"Transpose"});
  if (order == nullptr || attribute<Shape>(*order, "perm", {}) != Shape{0, 1, 2, 4, 3, 5})
    return false;
  const Node* across = speller.cover(order->inputs[0], {"Gather"});
  const Node* down = across == nullptr ? nullptr : speller.cover(across->inputs[0], {"Gather"});
  if (down == nullptr || !speller.is_plain_float(down->inputs[0])) return false;
  const TensorId x = down->inputs[0];
  const auto rows = gathered_lattice(speller, *down, 2);
  const auto columns = gathered_lattice(speller, *across, 4);
  if (!rows || !columns) return false;
  std::vector slides{rows->slide(0), columns->slide(0)};
  const TensorId weights =
      tap_pickers(speller, x, speller.size(x, 1), speller.variant() == 0, slides, true);
  return weights != kNoTensor &&
         speller.give(speller.convolve(x, weights, kNoTensor, slides,
                                       {rows->counts[1], columns->counts[1]}));
}

bool write_col2im(Speller& speller) {
  const auto block = integers_of(speller.source, speller.input(2));
  const Shape output = speller.output_shape();
  if (!block || block->size() > 2 || block->size() + 2 != output.size() ||
      std::ranges::min(*block) < 1 || !is_float(speller.type(speller.input()))) {
    return false;
  }
  const Slides stated(speller.node(), std::ssize(*block));
  std::vector<Slide> slides;
  Shape frames{output[0], output[1] * element_count(*block)};
  Shape sizes;
  for (Index axis = 0; axis < std::ssize(*block); ++axis) {
    const Slide slide{(*block)[axis], stated.stride(axis), stated.dilation(axis),
                      stated.pad_before(axis)};
    const Index padded = output[axis + 2] + slide.pad_before + stated.pad_after(axis);
    // Without its axis of size 1, it is a 1-D convolution that a region can take.
    if (padded == 1 && (axis == 0 ? block->size() == 2 : !slides.empty())) continue;
    slides.push_back(slide);
    frames.push_back(((padded - slide.extent()) / slide.stride) + 1);
    sizes.push_back(output[axis + 2]);
  }
  const TensorId y =
      overlap_add(speller, speller.reshape(speller.input(), frames), output[1], slides, sizes);
  return y != kNoTensor && speller.give(y);
}

/// Overlap-add as a scatter, which is how index_add and the backward pass of unfold are exported.
bool write_scattered_frames(Speller& speller) {
  const Node& node = speller.node();
  const TensorId data = speller.input();
  if (attribute<std::string>(node, "reduction", "") != "add" || !speller.is_plain_float(data) ||
      speller.input(1) == kNoTensor || speller.input(2) == kNoTensor ||
      speller.rank(speller.input(1)) == 0) {
    return false;
  }
  const bool by_element = node.op == "ScatterElements";
  const Index axis = by_element ? speller.axis_of(data, attribute<Index>(node, "axis", 0))
                                : speller.shape(speller.input(1)).back() - 1;
  if (axis < 0) return false;
  const auto indices =
      by_element ? common_indices(speller, axis) : common_last_indices(speller, axis);
  const Shape shape = speller.output_shape();
  const auto lattice = indices ? frames_in(*indices, shape[axis]) : std::nullopt;
  if (!lattice || lattice->first != 0) return false;
  const auto [frames, taps] = lattice->counts;
  const Index ahead = element_count({shape.begin(), shape.begin() + axis});
  const Index behind = element_count({shape.begin() + axis + 1, shape.end()});
  const TensorId updates = speller.ahead_of_reshapes(speller.input(2));
  TensorId y = behind == 1
                   ? speller.transpose(speller.reshape(updates, {ahead, frames, taps}), {0, 2, 1})
                   : speller.transpose(speller.reshape(updates, {ahead, frames, taps, behind}),
                                       {0, 3, 2, 1});
  y = overlap_add(speller, speller.reshape(y, {ahead * behind, taps, frames}), 1,
                  {lattice->slide(1)}, {shape[axis]});
  if (y == kNoTensor) return false;
  if (behind > 1)
    y = speller.transpose(speller.reshape(y, {ahead, behind, shape[axis]}), {0, 2, 1});
  const auto start = speller.floats_of(data);
  if (start && std::ranges::count(*start, 0.0F) == std::ssize(*start)) return speller.give(y);
  return speller.give(speller.apply("Add", {speller.reshape(y, shape), data}));
}

}  // namespace wavefold
