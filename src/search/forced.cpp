#include "search/forced.h"

#include <algorithm>
#include <random>

#include "graph/validate.h"
#include "lower/assemble.h"
#include "lower/chunks.h"
#include "lower/methods.h"
#include "respell/respell.h"
#include "search/choices.h"
#include "search/describe.h"
#include "search/switches.h"
#include "timeline/find_regions.h"
#include "timeline/project_vectors.h"

namespace wavefold {
namespace {

class Dice {
 public:
  explicit Dice(std::uint32_t seed) : engine_(seed) {}

  // Unlike the standard distributions, this gives the same numbers with every library.
  Index below(Index limit) {
    return static_cast<Index>(engine_() % static_cast<std::uint64_t>(limit));
  }

  template <typename T>
  T one_of(const std::vector<T>& choices) {
    return choices[below(std::ssize(choices))];
  }

 private:
  std::mt19937 engine_;
};

Layout any_layout(const Stage& stage, Dice& dice) {
  Layout layout{.rows = dice.one_of<Index>({1, 2, 3, 5, 8, 16}),
                .phases = dice.one_of<Index>({1, 1, 2, 3, 4}),
                .columns = dice.below(4) == 0};
  layout.width =
      ceil_div(stage.length, layout.rows * layout.phases) + dice.one_of<Index>({0, 0, 1, 5});
  return layout;
}

RegionPlan random_plan(const Region& region, bool plausible, Precision precision, Dice& dice) {
  const std::vector<Region> spellings = spelling_choices(region, precision);
  RegionPlan plan{.staged = std::make_shared<StagedRegion>(
                      spellings.size() == 1 ? region : dice.one_of(spellings)),
                  .precision = precision};
  if (!plausible && dice.below(2) == 0) {
    const Index stages = std::ssize(plan.staged->stages.all);
    const Index first = dice.below(stages);
    const Index last = first + dice.below(stages - first);
    const Index count = 2 + dice.below(3);
    if (auto pieces = chunked(*plan.staged, first, last, count)) plan.staged = std::move(pieces);
  }
  for (Index stage = 0; stage < std::ssize(plan.staged->stages.all); ++stage) {
    if (!plausible) {
      plan.layouts.push_back(any_layout(plan.staged->stages.all[stage], dice));
      continue;
    }
    // Plans near 8 rows usually win, so the fit of the cost model gets more samples of them.
    const std::vector<Layout> choices = layout_choices(*plan.staged, stage, {}, precision);
    const Layout one = dice.one_of(choices);
    const Layout other = dice.one_of(choices);
    plan.layouts.push_back(std::abs(one.rows - 8) <= std::abs(other.rows - 8) ? one : other);
  }
  const Index common = dice.below(std::ssize(all_methods()));
  for (std::size_t step = 0; step < plan.staged->region.steps.size(); ++step) {
    plan.methods.push_back(
        static_cast<Method>(plausible ? common : dice.below(std::ssize(all_methods()))));
  }
  for (const Switch& each : kSwitches) {
    if (!each.is_less_precise) plan.*each.flag = dice.below(2) == 0;
  }
  return plan;
}

}  // namespace

Forced force_random_plan(Graph graph, std::uint32_t seed, bool plausible, Precision precision,
                         bool tries_every_row) {
  prepare(graph);
  Dice dice(seed);
  std::vector<Respelling> respelled;
  const Choose at_random = [&](const Graph& /*around*/, std::vector<Spellings>& places) {
    for (Spellings& spellings : places) {
      if (spellings.size() > 1) spellings = {dice.one_of(spellings)};
      spellings[0].is_better = true;
    }
  };
  Respelled forms = respell(graph, {}, precision, tries_every_row ? at_random : choose_by_merit);
  respelled.reserve(forms.sites.size());
  for (const Site& site : forms.sites) respelled.push_back({site.layer, site.what});
  graph = std::move(forms.graph);
  Timeline timeline = find_regions(graph, precision);
  if (precision == Precision::Float16)
    project_vectors(timeline.regions, graph, std::vector<bool>(graph.nodes.size()));
  RegionPlans plan;
  for (const Region& region : timeline.regions)
    plan.push_back(random_plan(region, plausible, precision, dice));
  return {.graph = assemble(graph, plan),
          .plan = describe(plan),
          .refusals = std::move(timeline.refusals),
          .respelled = std::move(respelled)};
}

}  // namespace wavefold
