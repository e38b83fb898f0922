#include "lower/folding.h"

#include <algorithm>

namespace wavefold {
namespace {

const Shape kChannelsLast = {0, 2, 3, 1};
const Shape kChannelsFirst = {0, 3, 1, 2};
const Shape kSwapRowsAndColumns = {0, 1, 3, 2};
const Shape kSwapChannelsAndColumns = {0, 3, 2, 1};

bool needs_swap(const Layout& layout) {
  return layout.columns && layout.rows > 1 && layout.width > 1;
}

Index channels_of(const Builder& builder, const Folded& x) {
  return builder.size(x.tensor, 1) / x.layout.phases;
}

/// Channel-last and in time order, where every layout is the same run of elements.
TensorId in_time_order(Builder& builder, const Folded& x) {
  return builder.transpose(x.tensor,
                           needs_swap(x.layout) ? kSwapChannelsAndColumns : kChannelsLast);
}

TensorId from_time_order(Builder& builder, TensorId x, const Layout& layout, Index channels) {
  const Shape shape = layout.shape(builder.size(x, 0), channels);
  if (needs_swap(layout)) {
    return builder.transpose(builder.reshape(x, {shape[0], shape[3], shape[2], shape[1]}),
                             kSwapChannelsAndColumns);
  }
  return builder.transpose(builder.reshape(x, {shape[0], shape[2], shape[3], shape[1]}),
                           kChannelsFirst);
}

TensorId zero_rows_from(Builder& builder, TensorId x, const Layout& layout, Index row) {
  return builder.pad(builder.slice(x, layout.row_axis(), 0, row), layout.row_axis(), 0,
                     layout.rows - row);
}

/// Zeros of a piece's shape, without reading it.
TensorId zeros_like(Builder& builder, TensorId piece, const Layout& layout) {
  const TensorId padded = builder.pad(piece, layout.row_axis(), 0, layout.rows);
  return builder.slice(padded, layout.row_axis(), layout.rows, 2 * layout.rows);
}

/// Row h of the result is row `h + shift` of x.
TensorId shifted_rows(Builder& builder, TensorId x, const Layout& layout, Index shift) {
  const Index axis = layout.row_axis();
  if (shift < 0)
    return builder.pad(builder.slice(x, axis, 0, layout.rows + shift), axis, -shift, 0);
  return builder.pad(builder.slice(x, axis, shift, layout.rows), axis, 0, shift);
}

}  // namespace

Flat with_channels(Builder& builder, Flat x, bool last) {
  if (x.channels_last == last) return x;
  const Shape& order = last ? kChannelsLast : kChannelsFirst;
  if (builder.size(x.tensor, x.channel_axis()) > 1)
    return {builder.transpose(x.tensor, order), last};
  Shape shape;
  for (const Index axis : order) shape.push_back(builder.size(x.tensor, axis));
  return {builder.reshape(x.tensor, shape), last};
}

Folded fold(Builder& builder, Flat x, const Layout& layout) {
  const Index length = builder.size(x.tensor, x.time_axis());
  const Index channels = builder.size(x.tensor, x.channel_axis());
  x.tensor = builder.pad(x.tensor, x.time_axis(), 0, layout.capacity() - length);
  if (x.channels_last || channels == 1) {
    return {from_time_order(builder, x.tensor, layout, channels), layout, length, true};
  }
  Layout plain = layout.unphased();
  plain.columns = layout.columns && !needs_swap(plain);
  TensorId folded = builder.reshape(x.tensor, plain.shape(builder.size(x.tensor, 0), channels));
  if (layout.columns && !plain.columns && layout.phases == 1) {
    folded = builder.transpose(folded, kSwapRowsAndColumns);
    plain.columns = true;
  }
  return refold(builder, {folded, plain, length, true}, layout);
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
  Flat flat{builder.reshape(whole, channels_last ? Shape{batch, 1, capacity, channels}
                                                 : Shape{batch, channels, 1, capacity}),
            channels_last};
  flat.tensor = builder.slice(flat.tensor, flat.time_axis(), 0, x.length);
  return flat;
}

Folded refold(Builder& builder, const Folded& x, const Layout& layout) {
  if (x.layout == layout) return x;
  if (x.layout.capacity() != layout.capacity())
    return fold(builder, unfold(builder, x, true), layout);
  return {from_time_order(builder, in_time_order(builder, x), layout, channels_of(builder, x)),
          layout, x.length, x.tail_is_zero};
}

Folded with_zero_tail(Builder& builder, Folded x, Index alignment) {
  const Layout& layout = x.layout;
  if (x.tail_is_zero || x.length == layout.capacity()) return x;
  const Index row = x.length / layout.phases / layout.width;
  const Index column = x.length / layout.phases % layout.width;
  const Index split = x.length % layout.phases * channels_of(builder, x);
  const Index axis = layout.time_axis();
  const auto keep_rows = [&](TensorId piece, Index rows) {
    return rows == 0 ? zeros_like(builder, piece, layout)
                     : zero_rows_from(builder, piece, layout, rows);
  };
  const auto add_columns = [&](std::vector<TensorId>& pieces, Index begin, Index end, Index rows) {
    if (begin < end) pieces.push_back(keep_rows(builder.slice(x.tensor, axis, begin, end), rows));
  };
  // Only the tiles in which the signal ends are cut apart; the others are kept or zeroed whole.
  const Index tail_column = column + (split > 0 ? 1 : 0);
  const Index tile_begin = column / alignment * alignment;
  const Index tile_end = std::min(round_up(tail_column, alignment), layout.width);
  std::vector<TensorId> tile;
  add_columns(tile, tile_begin, column, row + 1);
  if (split > 0) {
    const TensorId last = builder.slice(x.tensor, axis, column, tail_column);
    tile.push_back(
        builder.concat({keep_rows(builder.slice(last, 1, 0, split), row + 1),
                        keep_rows(builder.slice(last, 1, split, builder.size(last, 1)), row)},
                       1));
  }
  add_columns(tile, tail_column, tile_end, row);
  std::vector<TensorId> pieces;
  add_columns(pieces, 0, tile_begin, row + 1);
  if (!tile.empty()) pieces.push_back(builder.concat(tile, axis));
  add_columns(pieces, tile_end, layout.width, row);
  return {builder.concat(pieces, axis), layout, x.length, true};
}

TensorId with_halo(Builder& builder, const Folded& x, Index before, Index after) {
  const Layout& layout = x.layout;
  const Index axis = layout.time_axis();
  const Index reachable = (layout.rows - 1) * layout.width;
  const Index begin = -std::min(before, reachable);
  const Index end = layout.width + std::min(after, reachable);
  std::vector<TensorId> pieces;
  for (Index shift = floor_div(begin, layout.width); shift * layout.width < end; ++shift) {
    const Index start = shift * layout.width;
    const TensorId piece = builder.slice(x.tensor, axis, std::max<Index>(begin - start, 0),
                                         std::min(end - start, layout.width));
    pieces.push_back(shifted_rows(builder, piece, layout, shift));
  }
  return builder.pad(builder.concat(pieces, axis), axis, before + begin,
                     after + layout.width - end);
}

}  // namespace wavefold
