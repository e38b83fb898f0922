// Writes a network as pieces: a step of a stream, a window, or a whole signal.
#pragma once

#include "stream/network.h"

namespace wavefold {

/// Throws InputError for a step, in the clock's samples, that does not fit the strides.
Piece stream_piece(const Network& network, Index step);

/// In the clock's samples: how far the stream's slowest output trails.
Index delay_of(const Network& network, const Piece& stream);

/// A window of `hops` hops. Without a mask the window is faster, but exact only away from the
/// signal's ends.
Piece window_piece(const Network& network, Index hops, bool has_mask);

/// The whole signal at once, for a clock of up to `longest` samples.
Piece whole_piece(const Network& network, Index longest);

}  // namespace wavefold
