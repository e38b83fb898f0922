// The single changes to a plan that the search asks the compiler about.
#pragma once

#include "search/planner.h"

namespace wavefold {

struct Move {
  std::string key;   ///< Names the change, whichever plan it is applied to.
  std::string knob;  ///< What the move changes. Moves of one knob exclude one another.
  std::size_t region = 0;
  double change = 0;    ///< In modelled microseconds.
  double affected = 0;  ///< The modelled time of the part that it changes.
  std::function<void(RegionPlan&)> apply;
  /// The priority of a move that could repair a plan which the cost model has badly misjudged:
  /// switching to another proposal, or leaving a large convolution as it was. 0 for any other move.
  double as_rescue = 0;
  /// What this move has in common with other moves. If this move loses clearly, moves that share a
  /// trait become less likely to be tried.
  std::vector<std::string> traits;
};

/// The moves that can be applied to `plan`. `proposals` are the planner's proposals for this
/// region.
std::vector<Move> moves_from(Planner& planner, const RegionPlan& plan, std::size_t region,
                             const std::vector<Proposal>& proposals);

Move leaving_alone(std::size_t region);

}  // namespace wavefold
