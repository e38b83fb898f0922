#include "search/choices.h"

#include <algorithm>
#include <set>

#include "graph/ops.h"
#include "htp/chips.h"
#include "htp/remedies.h"
#include "lower/chunks.h"
#include "lower/lowering.h"
#include "lower/methods.h"

namespace wavefold {
namespace {

constexpr Index kMostRows = 256;
constexpr Index kMostPhases = 64;
constexpr Index kWidestPhasedSignal = 1024;
// On taller columns the SA8255 estimate is not credible: it implies several times the matrix
// unit's peak rate.
constexpr Index kTallestColumn = 256;
constexpr Index kWideAlignment = 32;
constexpr Index kMostChunks = 256;
constexpr Index kMegabyte = Index{1} << 20;

Index widest_reach(const StagedRegion& staged, const Stage& stage) {
  Index reach = 0;
  for (const Index step : stage.steps) {
    // A pad or a crop needs no halo: where it does not fit the rows, it works on the flat signal.
    if (staged.region.steps[step].as<Retime>() != nullptr) continue;
    reach = std::max(reach, reach_of(taps_of(staged.region.steps[step])));
  }
  return reach;
}

/// The compiler prices Sin and Cos by whole vectors, so they are best at a width that 32 divides.
bool has_waves(const StagedRegion& staged, const Stage& stage) {
  return std::ranges::any_of(stage.steps, [&](Index step) {
    const auto* map = staged.region.steps[step].as<Elementwise>();
    return map != nullptr && op_named(map->op).price == Price::Wave;
  });
}

std::set<Index> row_counts(Index length, bool wants_whole_vectors) {
  std::set<Index> counts{1, kTileHeight};
  for (Index rows = 3 * kTileHeight; wants_whole_vectors && rows <= 8 * kTileHeight;
       rows += kTileHeight) {
    const Index capacity = rows * round_up(ceil_div(length, rows), kWideAlignment);
    if (capacity <= length + (length / 12)) counts.insert(rows);
  }
  for (Index rows = 2 * kTileHeight; rows <= kMostRows && rows * tile_width(2) <= length; rows *= 2)
    counts.insert(rows);
  // A count that divides the length leaves no tail, which can outweigh a part-filled tile.
  for (Index rows = 2; rows <= std::min(length / 2, 8 * kTileHeight); ++rows) {
    if (length % rows == 0 && 8 * rows >= 7 * round_up(rows, kTileHeight)) counts.insert(rows);
  }
  return counts;
}

std::set<Index> phase_counts(const StagedRegion& staged, Index stage) {
  std::set<Index> counts{1};
  const Index channels = staged.stages.all[stage].channels;
  for (Index phases = 2; phases <= kMostPhases && phases * channels <= kWidestPhasedSignal;
       phases *= 2)
    counts.insert(phases);
  // A strided convolution reads phases, so a stage that feeds one may as well produce those phases.
  for (const Index step : staged.stages.all[stage].steps) {
    for (const Index reader : staged.uses.readers[staged.region.steps[step].output]) {
      counts.insert(std::min(taps_of(staged.region.steps[reader]).stride, kMostPhases));
    }
  }
  return counts;
}

/// The widths worth trying for `layout`, in which every field but the width is set.
std::set<Index> width_choices(const Stage& stage, const Layout& layout, Index tile,
                              const std::vector<Index>& capacities) {
  const Index column = layout.rows * layout.phases;
  const Index least = ceil_div(stage.length, column);
  std::set<Index> widths{least};
  if (4 * stage.frame_length <= 5 * stage.length)
    widths.insert(std::max(least, ceil_div(stage.frame_length, column)));
  if (layout.rows > 1 && !layout.columns) {
    widths.insert(round_up(least, tile));
    const Index wide = round_up(least, kWideAlignment);
    if (wide <= least + (least / 12)) widths.insert(wide);
  }
  for (const Index capacity : capacities) {
    const Index width = capacity / column;
    if (capacity % column == 0 && width >= least && width <= least + (least / 4) + 1)
      widths.insert(width);
  }
  return widths;
}

/// Whether QAIRT 2.51 compiles the layout correctly, and estimates it plausibly.
bool is_trusted(const Layout& layout, Index length, Index reach, Index tile, bool can_gather) {
  if (layout.columns && layout.width > kTallestColumn) return false;
  if (layout.rows == 1) return layout.columns || !halo_outruns_folded_row(layout.width, reach);
  // Gathered taps need no sliding kernel, so their halo may span several rows. Such a wide halo
  // pays off only in rows of whole tiles, or with no tail.
  const bool holds_copies = (layout.width % (2 * tile) == 0 || layout.capacity() == length) &&
                            reach <= 2 * layout.width * layout.phases;
  return can_slide_in(layout, reach, tile) || (can_gather && holds_copies);
}

Index stage_bytes(const Stage& stage, Precision precision) {
  return stage.batch * stage.length * stage.channels * (precision == Precision::W8A8 ? 1 : 2);
}

}  // namespace

std::vector<Layout> layout_choices(const StagedRegion& staged, Index stage,
                                   const std::vector<Index>& capacities, Precision precision) {
  const Stage& facts = staged.stages.all[stage];
  const Signal& signal = staged.region.signals[facts.first_signal];
  const Index reach = widest_reach(staged, facts);
  const bool can_gather = std::ranges::none_of(
      facts.steps, [&](Index step) { return staged.region.steps[step].as<MaxPool>() != nullptr; });
  std::set<Layout> layouts;
  const auto add = [&](Index rows, Index phases, bool columns) {
    const Index tile = tile_length(columns, signal, precision);
    for (const Index width : width_choices(facts, {rows, 1, phases, columns}, tile, capacities)) {
      const Layout layout{rows, width, phases, columns};
      if (is_trusted(layout, facts.length, reach, tile, can_gather)) layouts.insert(layout);
    }
  };
  for (const Index phases : phase_counts(staged, stage)) {
    for (const Index rows : row_counts(ceil_div(facts.length, phases), has_waves(staged, facts))) {
      if (phases == 1 || (rows % kTileHeight == 0 && rows * phases <= facts.length))
        add(rows, phases, false);
    }
  }
  // At this length the compiler's own fold would miscompute. The compiler never folds a row of odd
  // length, so one more sample gives the stage a safe layout.
  if (halo_outruns_folded_row(facts.length, reach)) layouts.insert({.width = facts.length + 1});
  for (const Index columns : {1, 2, 4}) add(columns, 1, true);
  return {layouts.begin(), layouts.end()};
}

std::vector<Region> spelling_choices(const Region& region, Precision precision) {
  std::vector<Region> choices{region};
  if (precision != Precision::Float16) return choices;
  if (auto joined = with_joined_gates(region)) choices.push_back(std::move(*joined));
  return choices;
}

std::vector<std::shared_ptr<const StagedRegion>> chunk_choices(const Region& region,
                                                               const Target& estimator,
                                                               Precision precision) {
  std::vector<std::shared_ptr<const StagedRegion>> choices{std::make_shared<StagedRegion>(region)};
  const StagedRegion& whole = *choices[0];
  const auto& stages = whole.stages.all;
  const auto bytes = [&](Index stage) {
    return can_chunk(whole, stage) ? stage_bytes(stages[stage], precision) : 0;
  };
  Index largest = 0;
  for (Index stage = 0; stage < std::ssize(stages); ++stage) {
    if (bytes(stage) > bytes(largest)) largest = stage;
  }
  std::set<std::tuple<Index, Index, Index>> tried;
  for (const Index share : {4, 8, 16, 32}) {
    const Index budget = estimator.vtcm_mb * kMegabyte / share;
    const Index count = std::min(ceil_div(bytes(largest), budget), kMostChunks);
    // A following stage joins the chunks if it is too large for the budget, or is no shorter.
    Index first = largest;
    Index last = largest;
    while (first > 0 && bytes(first - 1) > 2 * budget) --first;
    while (last + 1 < std::ssize(stages) && bytes(last + 1) > 0 &&
           (bytes(last + 1) > budget || stages[last + 1].length >= stages[last].length)) {
      ++last;
    }
    if (!tried.emplace(first, last, count).second) continue;
    if (auto pieces = chunked(whole, first, last, count)) choices.push_back(std::move(pieces));
  }
  return choices;
}

}  // namespace wavefold
