// How `stream` and `package` hand a piece to the optimizer.
#pragma once

#include "wavefold/pieces.h"

namespace wavefold {

/// By the caller's function, or with none by the cost model.
inline Result optimize_piece(const OptimizePiece& own, const Piece& piece, const Options& options,
                             Scrutiny scrutiny) {
  return own ? own(piece, options, scrutiny) : optimize(piece.graph, options);
}

/// For a piece that is only timed, to compare it with another.
inline Options quick_options(const Options& options) {
  return {.soc = options.soc,
          .effort = Effort::Fast,
          .precision = options.precision,
          .compiler_use = std::max(options.compiler_use, CompilerUse::PlansOnly)};
}

inline void announce(const Options& options, const std::string& phase) {
  if (options.progress) options.progress(phase);
}

}  // namespace wavefold
