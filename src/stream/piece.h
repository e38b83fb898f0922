// A network as a plain graph of fixed shape, which a runtime runs over a signal of any length.
#pragma once

#include "stream/network.h"

namespace wavefold {

/// The input that tells a piece where the signal is: row 0 is 1 inside it, and row 1 after its end.
inline constexpr std::string_view kMaskInput = "wavefold_mask";

/// An input or output along time. Its tensor holds the samples of `span`.
struct PieceSignal {
  std::string name;
  Index axis = 0;
  Index per_hop = 1;
  Law length;
  Span span;
};

/// docs/runtime.md says how each field is used.
struct Piece {
  Graph graph;
  Index hops = 0;
  std::vector<PieceSignal> inputs;
  std::vector<PieceSignal> outputs;
  std::optional<Span> mask;    ///< In the clock's samples.
  std::optional<Span> inside;  ///< With no mask: the clock's samples that must all exist.
  std::optional<Index> longest;
  std::vector<StatePair> state;
};

/// Throws InputError for a step, in the clock's samples, that does not fit the strides.
Piece stream_piece(const Network& network, Index step);

/// In the clock's samples: how far the stream's slowest output trails.
Index delay_of(const Network& network, const Piece& stream);

/// With no mask it is faster, and right only away from the signal's ends.
Piece window_piece(const Network& network, Index hops, bool has_mask);

/// The whole signal at once, for a clock of up to `longest` samples.
Piece whole_piece(const Network& network, Index longest);

}  // namespace wavefold
