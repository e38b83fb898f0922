// The choices that make up a plan. Every choice gives exact results; the search decides which is
// fast.
#pragma once

#include <compare>

#include "timeline/simplify.h"
#include "timeline/stages.h"

namespace wavefold {

/// Sample `(h * width + w) * phases + p` of channel c is stored at `[n, p * C + c, h, w]`.
struct Layout {
  Index rows = 1;
  Index width = 1;
  Index phases = 1;
  bool columns = false;  ///< Swaps h and w, so that time runs down each of `rows` columns.

  [[nodiscard]] Index capacity() const { return rows * width * phases; }
  [[nodiscard]] Index row_axis() const { return columns ? 3 : 2; }
  [[nodiscard]] Index time_axis() const { return columns ? 2 : 3; }
  [[nodiscard]] Layout unphased() const { return {rows, width * phases, 1, columns}; }
  [[nodiscard]] Shape shape(Index batch, Index channels) const {
    return {batch, channels * phases, columns ? width : rows, columns ? rows : width};
  }
  auto operator<=>(const Layout&) const = default;
};

/// A region, maybe cut into chunks, with its stages.
struct StagedRegion {
  explicit StagedRegion(Region source, Index chunk_count = 1)
      : region(with_edges_absorbed(std::move(source))),
        stages(find_stages(region)),
        uses(region),
        chunks(chunk_count) {}

  Region region;
  Stages stages;
  Uses uses;
  Index chunks;
};

struct RegionPlan {
  std::shared_ptr<const StagedRegion> staged;
  Precision precision = Precision::Float16;
  bool rewrite = true;
  std::vector<Layout> layouts;  ///< A layout for each stage, large enough for the stage's length.
  std::vector<Method> methods;  ///< A method for each step.
  /// Whether a channel-first entry is transposed to channel-last before it is folded, and whether a
  /// channel-first exit is transposed back after it is unfolded.
  bool transpose_entries_flat = true;
  bool transpose_exits_flat = false;
  /// Put a 1x1 identity convolution ahead of a GELU that may be fused, but that follows no op that
  /// it can be fused into.
  bool convolve_before_gelu = true;
  /// If false, no GELU is fused, so each keeps its precision even where the source's GELU seemed to
  /// be fused.
  bool fuses_gelu = true;
  /// Copy a factor of one channel, such as a mask, to every channel once, instead of having each
  /// product broadcast it.
  bool spreads_factors = true;

  bool operator==(const RegionPlan&) const = default;
};

using RegionPlans = std::vector<RegionPlan>;

}  // namespace wavefold
