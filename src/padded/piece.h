// Writes a padded part as a graph of fixed shape, with the masks that make it exact.
#pragma once

#include "padded/parts.h"

namespace wavefold {

/// Writes the piece that serves every value of the part's symbol up to `longest`.
Piece padded_piece(const OpenModel& model, const PaddedPart& part, Index longest,
                   const Reread& reread);

/// How the runtime pads the inputs of the part's pieces, and crops their outputs.
PaddedEdges edges_of(const OpenModel& model, const PaddedPart& part, const Piece& piece);

}  // namespace wavefold
