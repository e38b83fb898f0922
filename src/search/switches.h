// The choices of a region's plan that are on or off.
#pragma once

#include <array>

#include "lower/layout.h"

namespace wavefold {

struct Switch {
  std::string_view name;
  bool RegionPlan::* flag;
  /// The switch trades precision for speed. It starts on, and only a failed check turns it off.
  bool is_less_precise = false;
};

inline constexpr auto kSwitches = std::to_array<Switch>({
    {"entries", &RegionPlan::transpose_entries_flat},
    {"exits", &RegionPlan::transpose_exits_flat},
    {"gelu", &RegionPlan::convolve_before_gelu},
    {"factors", &RegionPlan::spreads_factors},
    {"fused gelu", &RegionPlan::fuses_gelu, true},
});

}  // namespace wavefold
