#include "lower/chunks.h"

#include <algorithm>
#include <numeric>

#include "htp/chips.h"
#include "timeline/context.h"

namespace wavefold {
namespace {

bool is_conditioned(const Step& step) {
  const auto* map = step.as<Elementwise>();
  return map != nullptr && std::ranges::any_of(map->operands, [](const Operand& operand) {
           return std::holds_alternative<Conditioning>(operand);
         });
}

/// The steps that run before the chunks, inside them, and after them.
struct SplitSteps {
  std::vector<Index> before;
  std::vector<Index> inside;
  std::vector<Index> after;
};

/// None if a path of steps leaves the chunked stages and re-enters them.
std::optional<SplitSteps> split_steps(const StagedRegion& staged, Index first_stage,
                                      Index last_stage) {
  enum class Place : std::uint8_t { Before, Inside, After };
  const Region& region = staged.region;
  std::vector<Place> places(region.signals.size(), Place::Before);
  bool statistic_left = false;
  SplitSteps split;
  for (Index index = 0; index < std::ssize(region.steps); ++index) {
    const Step& step = region.steps[index];
    Place latest = statistic_left && is_conditioned(step) ? Place::After : Place::Before;
    for (const SignalId input : step.inputs) latest = std::max(latest, places[input]);
    const Index stage = staged.stages.of_signal[step.output];
    if (stage >= first_stage && stage <= last_stage) {
      if (latest == Place::After || may_leave_its_domain(step)) return std::nullopt;
      places[step.output] = Place::Inside;
      split.inside.push_back(index);
    } else if (latest == Place::Before) {
      split.before.push_back(index);
    } else {
      places[step.output] = Place::After;
      split.after.push_back(index);
      statistic_left |= region.signals[step.output].length == 1;
    }
  }
  return split;
}

/// All sizes are in hops. Chunk i computes `length` hops from start(i), and keeps the hops from
/// keep_from(i) on.
struct Cuts {
  Index count = 1;
  Index total = 0;
  Index length = 0;
  Index left = 0;

  [[nodiscard]] Index start(Index chunk) const { return chunk * (total - length) / (count - 1); }
  [[nodiscard]] Index keep_from(Index chunk) const { return chunk == 0 ? 0 : start(chunk) + left; }
};

std::optional<Cuts> place_cuts(const Region& region, const Context& context, Index most) {
  Cuts cuts;
  Index right = 0;
  Index shortest = std::numeric_limits<Index>::max();
  Index slowest = std::numeric_limits<Index>::max();
  for (std::size_t id = 0; id < region.signals.size(); ++id) {
    const auto [rate, wrong_left, wrong_right] = context.of_signal[id];
    if (rate == 0) continue;
    cuts.total = std::max(cuts.total, ceil_div(region.signals[id].length, rate));
    shortest = std::min(shortest, region.signals[id].length / rate);
    slowest = std::min(slowest, rate);
    cuts.left = std::max(cuts.left, ceil_div(wrong_left, rate));
    right = std::max(right, ceil_div(wrong_right, rate));
  }
  const Index overlap = cuts.left + right;
  if (cuts.total <= overlap) return std::nullopt;
  const Index least = overlap + ceil_div(cuts.total - overlap, most);
  // A chunk of whole tiles has no padding to zero, so its length is rounded up where that adds
  // little work. Fewer chunks may then cover the signal.
  Index tiles =
      8 * kTileHeight * tile_width(2) / std::gcd(slowest, 8 * kTileHeight * tile_width(2));
  for (;; tiles /= 2) {
    cuts.length = round_up(least, tiles);
    cuts.count = std::max<Index>(ceil_div(cuts.total - overlap, cuts.length - overlap), 2);
    if (8 * cuts.length <= 9 * least && 24 * cuts.count * cuts.length <= 25 * most * least) break;
  }
  const bool every_chunk_counts =
      cuts.total - cuts.length >= cuts.count - 1 && cuts.length > 2 * overlap + 1;
  const Index last_piece = shortest - cuts.start(cuts.count - 1);
  if (!every_chunk_counts || last_piece < std::max(overlap + 2, context.shortest_piece))
    return std::nullopt;
  return cuts;
}

class Chunker {
 public:
  Chunker(const Region& source, const Context& context, Cuts cuts)
      : source_(source), context_(context), cuts_(cuts), result_(source) {
    result_.steps.clear();
  }

  void copy(const std::vector<Index>& steps) {
    for (const Index index : steps) result_.steps.push_back(source_.steps[index]);
  }

  void add_chunk(Index chunk, const std::vector<Index>& steps) {
    std::map<SignalId, SignalId> local;
    for (const Index index : steps) {
      Step step = source_.steps[index];
      const SignalId whole = step.output;
      for (SignalId& input : step.inputs) {
        if (!local.contains(input)) {
          local[input] = add_piece(input, chunk);
          result_.steps.push_back({Retime{.delay = -cuts_.start(chunk) * rate(input)},
                                   {input},
                                   local[input],
                                   step.layer});
        }
        input = local[input];
      }
      local[whole] = step.output = add_piece(whole, chunk);
      result_.steps.push_back(step);

      Signal kept = source_.signals[whole];
      if (chunk + 1 < cuts_.count) kept.length = cuts_.keep_from(chunk + 1) * rate(whole);
      kept.length -= cuts_.keep_from(chunk) * rate(whole);
      if (chunk > 0) kept.copy_of = kept_[whole][0];
      kept_[whole].push_back(result_.add(kept));
      const Index dropped = (cuts_.keep_from(chunk) - cuts_.start(chunk)) * rate(whole);
      result_.steps.push_back(
          {Retime{.delay = -dropped}, {step.output}, kept_[whole].back(), step.layer});
    }
  }

  /// Joins the chunks of every signal. `finish` removes the joins that no later step reads.
  void join(const std::vector<Index>& steps) {
    for (const Index index : steps) {
      const Step& step = source_.steps[index];
      result_.steps.push_back({JoinTime(), kept_[step.output], step.output, step.layer});
    }
  }

  Region finish() && {
    remove_dead_steps(result_);
    return std::move(result_);
  }

 private:
  [[nodiscard]] Index rate(SignalId id) const { return context_.of_signal[id].samples_per_hop; }

  /// The first and last chunks stop at the signal's own edges, where its padding applies.
  SignalId add_piece(SignalId id, Index chunk) {
    Signal piece = source_.signals[id];
    piece.length =
        std::min(cuts_.length * rate(id), piece.length - (cuts_.start(chunk) * rate(id)));
    if (chunk > 0) piece.copy_of = first_pieces_[id];
    const SignalId added = result_.add(piece);
    first_pieces_.try_emplace(id, added);
    return added;
  }

  const Region& source_;
  const Context& context_;
  Cuts cuts_;
  Region result_;
  std::map<SignalId, SignalId> first_pieces_;
  std::map<SignalId, std::vector<SignalId>> kept_;
};

}  // namespace

bool can_chunk(const StagedRegion& staged, Index stage) {
  return std::ranges::all_of(staged.stages.all[stage].steps, [&](Index index) {
    const Step& step = staged.region.steps[index];
    return why_uncuttable(step).empty() && !may_leave_its_domain(step);
  });
}

std::shared_ptr<const StagedRegion> chunked(const StagedRegion& staged, Index first_stage,
                                            Index last_stage, Index most) {
  const auto split = split_steps(staged, first_stage, last_stage);
  if (most < 2 || !split || split->inside.empty()) return nullptr;
  const Context context = find_context(staged.region, split->inside, PieceEnds::OnTheHop);
  const auto cuts =
      context.inexact_because.empty() ? place_cuts(staged.region, context, most) : std::nullopt;
  if (!cuts) return nullptr;
  Chunker chunker(staged.region, context, *cuts);
  chunker.copy(split->before);
  for (Index chunk = 0; chunk < cuts->count; ++chunk) chunker.add_chunk(chunk, split->inside);
  chunker.join(split->inside);
  chunker.copy(split->after);
  return std::make_shared<const StagedRegion>(std::move(chunker).finish(), cuts->count);
}

}  // namespace wavefold
