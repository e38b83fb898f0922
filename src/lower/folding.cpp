#include "lower/folding.h"

#include <algorithm>
#include <numeric>

#include "htp/chips.h"
#include "htp/remedies.h"

namespace wavefold {
namespace {

const Shape kSwapRowsAndColumns = {0, 1, 3, 2};
const Shape kSwapChannelsAndColumns = {0, 3, 2, 1};

bool needs_swap(const Layout& layout) {
  return layout.columns && layout.rows > 1 && layout.width > 1;
}

Index channels_of(const Builder& builder, const Folded& x) {
  return builder.size(x.tensor, 1) / x.layout.phases;
}

/// A quantized column, unlike a float column, cannot safely be turned into a row straight after its
/// convolution.
bool is_quantized_column(const Builder& builder, const Folded& x) {
  return x.layout.columns && builder.quantization(x.tensor);
}

/// Transposes the signal to channel-last time order, in which every layout has the same sequence of
/// elements. Even a single column is turned into a row by a Transpose, since a Reshape would
/// trigger the fault `reshaped_padded_conv`.
TensorId in_time_order(Builder& builder, const Folded& x) {
  return builder.transpose(x.tensor, x.layout.columns ? kSwapChannelsAndColumns : kChannelsLast);
}

TensorId from_time_order(Builder& builder, TensorId x, const Layout& layout, Index channels) {
  const Shape shape = layout.shape(builder.size(x, 0), channels);
  if (layout.columns) {
    return builder.transpose(builder.reshape(x, {shape[0], shape[3], shape[2], shape[1]}),
                             kSwapChannelsAndColumns);
  }
  return builder.transpose(builder.reshape(x, {shape[0], shape[2], shape[3], shape[1]}),
                           kChannelsFirst);
}

/// A mask over the given columns of each row, which is true for the `kept` samples. The columns of
/// a halo are below 0, or at the layout's width and beyond.
Weights sample_mask(const Layout& layout, Index channels, Span columns, Span kept) {
  Layout strip = layout;
  strip.width = columns.size();
  if (kept.end % layout.phases == 0) channels = strip.phases = 1;
  const Shape shape = strip.shape(1, channels);
  const auto data = [=] {
    std::vector<std::uint8_t> mask(element_count(shape));
    for (Index i = 0; i < std::ssize(mask); ++i) {
      const Shape at{0, i / (shape[2] * shape[3]), i / shape[3] % shape[2], i % shape[3]};
      const Index column =
          (at[layout.row_axis()] * layout.width) + columns.begin + at[layout.time_axis()];
      const Index sample = (column * layout.phases) + (at[1] / channels);
      mask[i] = sample >= kept.begin && sample < kept.end ? 1 : 0;
    }
    return to_bytes(std::move(mask));
  };
  return {.type = ElementType::Bool,
          .shape = shape,
          .data = data,
          .key = "mask" + to_string({kept.begin, kept.end, columns.begin, layout.width,
                                     layout.phases, layout.time_axis()})};
}

/// Broadcasts `value` over the samples that are not `kept`, in the given columns of `haloed`, which
/// has a halo of `before` columns ahead of each row. Slicing at a tile's border is nearly free, so
/// only the tiles that hold such samples need to be rewritten.
TensorId filled(Builder& builder, const Folded& x, TensorId haloed, Index before, Span columns,
                Span kept, TensorId value) {
  const Index axis = x.layout.time_axis();
  const Index width = builder.size(haloed, axis);
  const Weights mask =
      sample_mask(x.layout, channels_of(builder, x), columns.shifted(-before), kept);
  std::vector<TensorId> pieces;
  if (columns.begin > 0) pieces.push_back(builder.slice(haloed, axis, 0, columns.begin));
  pieces.push_back(builder.where(builder.constant(mask, ElementType::Bool),
                                 builder.slice(haloed, axis, columns.begin, columns.end), value));
  if (columns.end < width) pieces.push_back(builder.slice(haloed, axis, columns.end, width));
  return builder.concat(pieces, axis);
}

/// The first column in which some row has no sample of the signal. It may be negative.
Index first_column_of_tail(const Folded& x) {
  return (x.length / x.layout.phases) - ((x.layout.rows - 1) * x.layout.width);
}

/// The sample at `time`, as a single position with a copy of the sample in every phase.
TensorId sample_at(Builder& builder, const Folded& x, Index time) {
  const Layout& layout = x.layout;
  const Index position = time / layout.phases;
  const Index channels = channels_of(builder, x);
  const auto one = [&](TensorId from, Index axis, Index at, Index size) {
    return builder.slice(from, axis, at * size, (at + 1) * size);
  };
  const TensorId column = one(x.tensor, layout.time_axis(), position % layout.width, 1);
  const TensorId phases = one(column, layout.row_axis(), position / layout.width, 1);
  return builder.concat(std::vector(layout.phases, one(phases, 1, time % layout.phases, channels)),
                        1);
}

/// Cuts one axis into equal parts, and joins them along another.
TensorId regrouped(Builder& builder, TensorId x, Index parts, Index from_axis, Index to_axis) {
  const Index size = builder.size(x, from_axis) / parts;
  std::vector<TensorId> pieces;
  pieces.reserve(parts);
  for (Index part = 0; part < parts; ++part)
    pieces.push_back(builder.slice(x, from_axis, part * size, (part + 1) * size));
  return builder.concat(pieces, to_axis);
}

TensorId pad(Builder& builder, TensorId x, Index axis, Index before, Index after,
             const Retime& how = {}) {
  if (how.mode == "constant" && is_unaligned(builder.offsets().along(x, axis)))
    return padded_twice(builder, x, axis, before, after, how.value);
  return builder.pad(x, axis, before, after, how.mode, how.value);
}

/// Row h of the result is row `h + shift` of x.
TensorId shifted_rows(Builder& builder, TensorId x, const Layout& layout, Index shift) {
  const Index axis = layout.row_axis();
  if (shift < 0)
    return builder.pad(builder.slice(x, axis, 0, layout.rows + shift), axis, -shift, 0);
  // In columns this shift runs along the width, where a Pad after the Slice would also need a
  // Where, which triples the time. The Pad therefore comes first.
  if (layout.columns)
    return builder.slice(pad(builder, x, axis, 0, shift), axis, shift, layout.rows + shift);
  return builder.pad(builder.slice(x, axis, shift, layout.rows), axis, 0, shift);
}

/// The last `columns` columns of the past, as one row of the signal's layout.
TensorId past_row(Builder& builder, const Folded& x, Index columns) {
  const Layout row{1, columns, x.layout.phases, x.layout.columns};
  const Index held = builder.size(x.past, 2);
  TensorId samples = builder.slice(x.past, 2, std::max<Index>(held - row.capacity(), 0), held);
  samples = pad(builder, samples, 2, std::max<Index>(row.capacity() - held, 0), 0);
  return from_time_order(builder, samples, row, channels_of(builder, x));
}

/// The halo of `count` columns ahead of each row. The first rows take their halo from the signal's
/// past.
std::vector<TensorId> halo_from_past(Builder& builder, const Folded& x, Index count) {
  const Layout& layout = x.layout;
  const Index axis = layout.time_axis();
  const TensorId past = past_row(builder, x, count);
  if (layout.rows == 1) return {past};
  std::vector<TensorId> pieces;
  for (Index back = ceil_div(count, layout.width); back > 0; --back) {
    const Index first = std::max<Index>((back * layout.width) - count, 0);
    std::vector<TensorId> rows;
    for (Index row = 0; row < std::min(back, layout.rows); ++row) {
      const Index start = count + ((row - back) * layout.width);
      rows.push_back(builder.slice(past, axis, start + first, start + layout.width));
    }
    if (back < layout.rows) {
      rows.push_back(builder.slice(builder.slice(x.tensor, axis, first, layout.width),
                                   layout.row_axis(), 0, layout.rows - back));
    }
    pieces.push_back(builder.concat(rows, layout.row_axis()));
  }
  return pieces;
}

/// Whether to build the padding from Slices of single samples. A Pad that reflects or repeats,
/// however small, is estimated to cost as much as a hundred Slices.
bool copies_samples(const Retime& how, Index count) {
  constexpr Index kMostCopies = 32;
  return how.mode != "constant" && count <= kMostCopies;
}

}  // namespace

Flat with_channels(Builder& builder, Flat x, bool last) {
  if (x.channels_last == last) return x;
  const Shape& order = last ? kChannelsLast : kChannelsFirst;
  if (builder.size(x.tensor, x.channel_axis()) > 1 && builder.size(x.tensor, x.time_axis()) > 1)
    return {builder.transpose(x.tensor, order), last};
  Shape shape;
  for (const Index axis : order) shape.push_back(builder.size(x.tensor, axis));
  return {builder.reshape(x.tensor, shape), last};
}

Flat with_swapped_channels(Builder& builder, Flat x, bool last) {
  const Index batch = builder.size(x.tensor, 0);
  const Index channels = builder.size(x.tensor, x.channel_axis());
  const Index length = builder.size(x.tensor, x.time_axis());
  if (x.channels_last == last || channels == 1 || length == 1)
    return with_channels(builder, x, last);
  if (last) x.tensor = builder.reshape(x.tensor, {batch, 1, channels, length});
  x.tensor = builder.transpose(x.tensor, kSwapRowsAndColumns);
  return {last ? x.tensor : builder.reshape(x.tensor, {batch, channels, 1, length}), last};
}

TensorId border(Builder& builder, TensorId x, Index axis, Side side, Index count,
                const Retime& how) {
  const Index length = builder.size(x, axis);
  const bool is_start = side == Side::Start;
  if (!copies_samples(how, count)) {
    const Index needed = how.mode == "reflect" ? count + 1 : 1;
    const TensorId edge =
        builder.slice(x, axis, is_start ? 0 : length - needed, is_start ? needed : length);
    const TensorId whole =
        pad(builder, edge, axis, is_start ? count : 0, is_start ? 0 : count, how);
    return builder.slice(whole, axis, is_start ? 0 : needed, is_start ? count : needed + count);
  }
  std::vector<TensorId> samples;
  for (Index i = 0; i < count; ++i) {
    const Index inwards = how.mode == "edge" ? 0 : (is_start ? count - i : i + 1);
    const Index at = is_start ? inwards : length - 1 - inwards;
    samples.push_back(builder.slice(x, axis, at, at + 1));
  }
  return builder.concat(samples, axis);
}

Flat padded(Builder& builder, Flat x, Index before, Index after, const Retime& how) {
  const Index axis = x.time_axis();
  const Index length = builder.size(x.tensor, axis);
  if (copies_samples(how, std::max(before, after))) {
    std::vector<TensorId> pieces{x.tensor};
    if (before > 0)
      pieces.insert(pieces.begin(), border(builder, x.tensor, axis, Side::Start, before, how));
    if (after > 0) pieces.push_back(border(builder, x.tensor, axis, Side::End, after, how));
    return {builder.concat(pieces, axis), x.channels_last};
  }
  const Index edge = how.mode == "reflect" ? std::max(before, after) + 1 : 1;
  const bool is_costly = x.channels_last || is_unaligned(builder.offsets().along(x.tensor, axis));
  if (!is_costly || length <= (2 * edge) + kTileHeight) {
    return {pad(builder, x.tensor, axis, before, after, how), x.channels_last};
  }
  // Only the ends are padded, since a Pad of a whole long channel-last signal is estimated to cost
  // up to 100 times as much.
  const Index begin = before > 0 ? edge : 0;
  const Index end = after > 0 ? (length - edge) / kTileHeight * kTileHeight : length;
  const auto piece = [&](Index from, Index to, Index ahead, Index behind) {
    return pad(builder, builder.slice(x.tensor, axis, from, to), axis, ahead, behind, how);
  };
  std::vector<TensorId> pieces{piece(begin, end, 0, 0)};
  if (before > 0) pieces.insert(pieces.begin(), piece(0, begin, before, 0));
  if (after > 0) pieces.push_back(piece(end, length, 0, after));
  return {builder.concat(pieces, axis), x.channels_last};
}

Folded fold(Builder& builder, Flat x, const Layout& layout) {
  const Index length = builder.size(x.tensor, x.time_axis());
  const Index channels = builder.size(x.tensor, x.channel_axis());
  x = padded(builder, x, 0, layout.capacity() - length);
  if (layout.rows > 1) x.tensor = safe_to_fold(builder, x.tensor);
  // In one row the compiler merges the Pad above into the next convolution's padding, and then
  // miscomputes that padding. Marking the tail as unknown makes the convolution zero it first,
  // which puts an op between the Pad and the convolution.
  const bool tail_is_zero = layout.rows * layout.phases > 1;
  if (x.channels_last || channels == 1) {
    return {from_time_order(builder, x.tensor, layout, channels), layout, length, tail_is_zero};
  }
  Layout plain = layout.unphased();
  plain.columns = layout.columns && !needs_swap(plain);
  TensorId folded = builder.reshape(x.tensor, plain.shape(builder.size(x.tensor, 0), channels));
  if (layout.columns && !plain.columns && layout.phases == 1) {
    folded = builder.transpose(folded, kSwapRowsAndColumns);
    plain.columns = true;
  }
  return refold(builder, {folded, plain, length, tail_is_zero}, layout);
}

Flat unfold(Builder& builder, const Folded& x, bool channels_last) {
  const Index batch = builder.size(x.tensor, 0);
  const Index channels = channels_of(builder, x);
  const Index capacity = x.layout.capacity();
  TensorId whole = x.tensor;
  if (channels_last || channels == 1) {
    whole = in_time_order(builder, x);
  } else if (x.layout.phases > 1) {
    whole = refold(builder, x, {x.layout.rows, capacity / x.layout.rows}).tensor;
  } else if (needs_swap(x.layout)) {
    whole = builder.transpose(whole, kSwapRowsAndColumns);
  }
  if (is_quantized_column(builder, x)) whole = safe_to_fold(builder, whole);
  Flat flat{builder.reshape(whole, channels_last ? Shape{batch, 1, capacity, channels}
                                                 : Shape{batch, channels, 1, capacity}),
            channels_last};
  flat.tensor = builder.slice(flat.tensor, flat.time_axis(), 0, x.length);
  return flat;
}

Folded refold(Builder& builder, const Folded& x, const Layout& layout) {
  if (x.layout == layout) return x;
  const Index channels = channels_of(builder, x);
  const Index from = x.layout.capacity();
  const Index to = layout.capacity();
  TensorId samples = in_time_order(builder, x);
  if (from != to || layout.rows > 1 || is_quantized_column(builder, x))
    samples = safe_to_fold(builder, samples);
  if (from != to) {
    // Adding or dropping whole blocks along the height is far cheaper than along one long row.
    const Index block = std::gcd(from, to);
    samples = builder.reshape(samples, {builder.size(samples, 0), from / block, block, channels});
    samples = to < from ? builder.slice(samples, 1, 0, to / block)
                        : builder.pad(samples, 1, 0, (to - from) / block);
  }
  return {from_time_order(builder, samples, layout, channels), layout, x.length,
          x.tail_is_zero || x.length == from};
}

Flat cropped(Builder& builder, Folded x, Span span) {
  Layout& layout = x.layout;
  const Index per_row = layout.width * layout.phases;
  const Span rows{span.begin / per_row, ceil_div(span.end, per_row)};
  span = span.shifted(-rows.begin * per_row);
  if (rows.size() == 1) {
    const Span columns{span.begin / layout.phases, ceil_div(span.end, layout.phases)};
    x.tensor = builder.slice(x.tensor, layout.time_axis(), columns.begin, columns.end);
    layout.width = columns.size();
    span = span.shifted(-columns.begin * layout.phases);
  }
  x.tensor = builder.slice(x.tensor, layout.row_axis(), rows.begin, rows.end);
  layout.rows = rows.size();
  x.length = layout.capacity();
  Flat flat = unfold(builder, x, true);
  flat.tensor = builder.slice(flat.tensor, flat.time_axis(), span.begin, span.end);
  return flat;
}

TensorId stacked(Builder& builder, const Folded& x) {
  return regrouped(builder, x.tensor, x.layout.phases, 1, x.layout.row_axis());
}

TensorId unstacked(Builder& builder, TensorId x, const Layout& layout) {
  return regrouped(builder, x, layout.phases, layout.row_axis(), 1);
}

TensorId with_tail(Builder& builder, const Folded& x, TensorId value, Index alignment) {
  const Index cut = std::max<Index>(first_column_of_tail(x), 0) / alignment * alignment;
  return filled(builder, x, x.tensor, 0, {cut, x.layout.width}, {0, x.length}, value);
}

TensorId with_repeated_edges(Builder& builder, const Folded& x, TensorId haloed, Index before,
                             Index alignment) {
  const Index width = builder.size(haloed, x.layout.time_axis());
  const Index tail = std::max<Index>(before + first_column_of_tail(x), 0);
  if (tail < width) {
    haloed = filled(builder, x, haloed, before, {tail / alignment * alignment, width},
                    {-before * x.layout.phases, x.length}, sample_at(builder, x, x.length - 1));
  }
  if (before == 0) return haloed;
  return filled(builder, x, haloed, before, {0, std::min(round_up(before, alignment), width)},
                {0, x.layout.capacity() + (width * x.layout.phases)}, sample_at(builder, x, 0));
}

Folded with_zero_tail(Builder& builder, Folded x, Index alignment) {
  if (x.tail_is_zero || x.length == x.layout.capacity()) return x;
  x.tensor = with_tail(builder, x, builder.zero_like(x.tensor), alignment);
  x.tail_is_zero = true;
  return x;
}

TensorId with_halo(Builder& builder, const Folded& x, Index before, Index after) {
  const Layout& layout = x.layout;
  const Index axis = layout.time_axis();
  std::vector<TensorId> pieces;
  if (x.past != kNoTensor && before > 0) {
    pieces = halo_from_past(builder, x, before);
    before = 0;
  }
  const Index reachable = (layout.rows - 1) * layout.width;
  const Index begin = -std::min(before, reachable);
  const Index end = layout.width + std::min(after, reachable);
  for (Index shift = floor_div(begin, layout.width); shift * layout.width < end; ++shift) {
    const Index start = shift * layout.width;
    const TensorId piece = builder.slice(x.tensor, axis, std::max<Index>(begin - start, 0),
                                         std::min(end - start, layout.width));
    pieces.push_back(shifted_rows(builder, piece, layout, shift));
  }
  return pad(builder, builder.concat(pieces, axis), axis, before + begin,
             after + layout.width - end);
}

}  // namespace wavefold
