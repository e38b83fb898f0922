// How `stream` and `package` hand a piece to the optimizer.
#pragma once

#include "graph/passes.h"
#include "wavefold/pieces.h"

namespace wavefold {

/// Optimizes the piece with the caller's function or, if that is empty, by the cost model alone.
inline Result optimize_piece(const OptimizePiece& own, const Piece& piece, const Options& options,
                             Scrutiny scrutiny) {
  return own ? own(piece, options, scrutiny) : optimize(piece.graph, options);
}

/// Options for a piece that is only timed, to compare it with another piece.
inline Options quick_options(const Options& options) {
  return {.soc = options.soc,
          .effort = Effort::Fast,
          .precision = options.precision,
          .compiler_use = std::max(options.compiler_use, CompilerUse::PlansOnly),
          .jobs = options.jobs,
          .seconds_left = options.seconds_left,
          .wants_to_stop = options.wants_to_stop};
}

/// Options for a pass that may take `share` of the time that is left now.
inline Options with_share_of_time(Options options, double share) {
  if (!options.seconds_left) return options;
  const double for_others = (1 - share) * std::max(options.seconds_left(), 0.0);
  options.seconds_left = [all = options.seconds_left, for_others] { return all() - for_others; };
  return options;
}

}  // namespace wavefold
