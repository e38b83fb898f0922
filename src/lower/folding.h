// Moving a signal into, between and out of layouts.
#pragma once

#include "graph/builder.h"
#include "lower/layout.h"

namespace wavefold {

/// A signal that is not folded: [N, 1, T, C] or [N, C, 1, T].
struct Flat {
  TensorId tensor = kNoTensor;
  bool channels_last = false;

  [[nodiscard]] Index time_axis() const { return channels_last ? 2 : 3; }
  [[nodiscard]] Index channel_axis() const { return channels_last ? 3 : 1; }
};

/// A signal in a layout. The samples from `length` to the layout's capacity are its tail.
struct Folded {
  TensorId tensor = kNoTensor;
  Layout layout;
  Index length = 0;
  bool tail_is_zero = false;  ///< If false, the tail may hold anything, infinities included.
  TensorId past = kNoTensor;  ///< The samples ahead of the signal, as a channel-last Flat.
};

Flat with_channels(Builder& builder, Flat x, bool last);

/// Like `with_channels`, but swaps the last two axes of [N, 1, C, T], which ONNX Runtime cannot
/// merge with its own Transposes. A merged Transpose can become the Transpose of a column, which is
/// estimated at five times the cost or more.
Flat with_swapped_channels(Builder& builder, Flat x, bool last);

enum class Side : std::uint8_t { Start, End };
/// The `count` samples that padding puts on one side of x.
TensorId border(Builder& builder, TensorId x, Index axis, Side side, Index count,
                const Retime& how);
Flat padded(Builder& builder, Flat x, Index before, Index after, const Retime& how = {});
Folded fold(Builder& builder, Flat x, const Layout& layout);
Flat unfold(Builder& builder, const Folded& x, bool channels_last);
Folded refold(Builder& builder, const Folded& x, const Layout& layout);

/// The samples of `span`, channel-last, without unfolding the rest.
Flat cropped(Builder& builder, Folded x, Span span);

/// Moves the phases from the channels into further rows, for an op that must see each sample's
/// channels alone and ignores the order in time. Unlike a change of layout, this only moves whole
/// tiles.
TensorId stacked(Builder& builder, const Folded& x);
TensorId unstacked(Builder& builder, TensorId x, const Layout& layout);

/// Broadcasts `value` into the tail. It uses a Where, since multiplying by a mask would turn an
/// infinity into NaN.
TensorId with_tail(Builder& builder, const Folded& x, TensorId value, Index alignment);
Folded with_zero_tail(Builder& builder, Folded x, Index alignment);

/// Repeats the signal's first and last samples into the positions of `haloed` that lie outside the
/// signal. `haloed` has a halo of `before` columns ahead of each row.
TensorId with_repeated_edges(Builder& builder, const Folded& x, TensorId haloed, Index before,
                             Index alignment);

/// Extends each row by the `before` columns that precede it in time and the `after` columns that
/// follow it. Columns outside the layout come from the signal's past, if it has one, and are
/// otherwise zeros.
TensorId with_halo(Builder& builder, const Folded& x, Index before, Index after);

}  // namespace wavefold
