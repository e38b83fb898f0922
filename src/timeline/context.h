// How far the effect of cutting a signal short spreads through a run of steps.
#pragma once

#include "timeline/region.h"

namespace wavefold {

/// A hop is the shortest stretch of time that is a whole number of samples in every signal.
struct Context {
  struct Margins {
    Index samples_per_hop = 0;  ///< 0 for a signal that the steps do not touch.
    Index left = 0;             ///< Samples that are wrong after a cut at the start of a hop.
    Index right = 0;            ///< Samples that are wrong before a cut at the end of a hop.
  };

  std::vector<Margins> of_signal;
  /// The fewest hops in which padding that mirrors one end of a piece copies no wrong sample.
  Index shortest_piece = 0;
  std::string inexact_because;  ///< Empty if pieces that overlap by the margins join exactly.
};

/// Why no cut may cross the step. Empty if one may.
std::string why_uncuttable(const Step& step);

/// Where the signals of a piece end, when the piece stops before the end of the whole signal.
enum class PieceEnds : std::uint8_t {
  OnTheHop,  ///< All at the same time, as in a chunk.
  AsWritten  ///< Each at its own length, as in a window: a crop or an unpadded kernel ends it
             ///< early.
};

Context find_context(const Region& region, const std::vector<Index>& steps, PieceEnds ends);

}  // namespace wavefold
