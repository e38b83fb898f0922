#include "lower/padding.h"

#include <algorithm>

namespace wavefold {
namespace {

/// Writes one row of `values` over the samples from `position` on.
TensorId patched(Builder& builder, TensorId x, const Layout& layout, Index position,
                 TensorId values, Index alignment) {
  const Index axis = layout.time_axis();
  const Index column = position % layout.width;
  const Index count = builder.size(values, axis);
  const Index begin = column / alignment * alignment;
  const Index end = std::min(round_up(column + count, alignment), layout.width);
  const Shape shape = Layout{layout.rows, end - begin, 1, layout.columns}.shape(1, 1);
  std::vector<std::uint8_t> keep(element_count(shape), 1);
  for (Index i = column - begin; i < column - begin + count; ++i) {
    const Index row = position / layout.width;
    keep[layout.columns ? (i * layout.rows) + row : (row * (end - begin)) + i] = 0;
  }
  const TensorId mask =
      builder.constant(make_weights(ElementType::Bool, std::move(keep), shape), ElementType::Bool);
  std::vector<TensorId> pieces;
  if (begin > 0) pieces.push_back(builder.slice(x, axis, 0, begin));
  pieces.push_back(builder.where(mask, builder.slice(x, axis, begin, end),
                                 builder.pad(values, axis, column - begin, end - column - count)));
  if (end < layout.width) pieces.push_back(builder.slice(x, axis, end, layout.width));
  return builder.concat(pieces, axis);
}

}  // namespace

Flat retime_flat(Builder& builder, Flat x, const Retime& retime, Index length) {
  const Index from_length = builder.size(x.tensor, x.time_axis());
  const Index end = length - retime.delay;
  x.tensor = builder.slice(x.tensor, x.time_axis(), std::max<Index>(-retime.delay, 0),
                           std::min(end, from_length));
  return padded(builder, x, std::max<Index>(retime.delay, 0), std::max<Index>(end - from_length, 0),
                retime);
}

Folded delayed(Builder& builder, const Folded& x, Index delay, Index length, Index alignment) {
  const Layout& layout = x.layout;
  const Index columns = delay / layout.phases;
  const Index halo = round_up(ceil_div(delay, layout.phases), layout.rows == 1 ? 1 : alignment);
  const TensorId haloed = with_halo(builder, x, halo, 0);
  const Index depth = builder.size(x.tensor, 1);
  const auto shifted = [&](Index by, Index first_channel, Index end_channel) {
    return builder.slice(builder.slice(haloed, 1, first_channel, end_channel), layout.time_axis(),
                         halo - by, halo - by + layout.width);
  };
  // The last phases of one column become the first of the next.
  const Index staying = depth - (delay % layout.phases * depth / layout.phases);
  std::vector<TensorId> phases{shifted(columns, 0, staying)};
  if (staying < depth) phases.insert(phases.begin(), shifted(columns + 1, staying, depth));
  return {builder.concat(phases, 1), layout, length};
}

bool can_retime_in(const Layout& layout, const Retime& retime, Index from_length, Index length) {
  const Index end = from_length + retime.delay;
  const Index after = std::max<Index>(length - end, 0);
  return layout.rows > 1 && layout.capacity() >= std::max(from_length, length) &&
         std::abs(retime.delay) + after < std::min(layout.width, from_length) && end > after &&
         (end % layout.width) + after <= layout.width;
}

Folded retime_folded(Builder& builder, const Folded& x, const Retime& retime, Index length,
                     Index alignment) {
  const Layout& layout = x.layout;
  const Index axis = layout.time_axis();
  const Index end = x.length + retime.delay;
  const Index before = std::max<Index>(retime.delay, 0);
  const Index after = std::max<Index>(length - end, 0);
  const Index halo = round_up(before + (after > 0 ? after + 1 : 0), alignment);
  const TensorId haloed = with_halo(builder, x, halo, round_up(before - retime.delay, alignment));
  const auto row_piece = [&](Index row, Index begin, Index count) {
    return builder.slice(builder.slice(haloed, axis, halo + begin, halo + begin + count),
                         layout.row_axis(), row, row + 1);
  };
  TensorId y = builder.slice(haloed, axis, halo - retime.delay, halo - retime.delay + layout.width);
  if (before > 0) {
    const TensorId first = row_piece(0, 0, before + 1);
    y = patched(builder, y, layout, 0, border(builder, first, axis, Side::Start, before, retime),
                alignment);
  }
  if (after > 0) {
    const TensorId last =
        row_piece(end / layout.width, (end % layout.width) - retime.delay - after - 1, after + 1);
    y = patched(builder, y, layout, end, border(builder, last, axis, Side::End, after, retime),
                alignment);
  }
  return {y, layout, length};
}

}  // namespace wavefold
