#include "search/moves.h"

#include <algorithm>
#include <cmath>

#include "htp/habits.h"
#include "lower/methods.h"
#include "search/switches.h"

namespace wavefold {
namespace {

constexpr double kMoreThanAnyMacs = 1e18;
constexpr double kDoubtOfBorder = 3;

std::string name_of(const Layout& layout) {
  return to_string({layout.rows, layout.width, layout.phases, layout.columns ? 1 : 0});
}

bool has_long_kernel(const Step& step) {
  const auto* conv = step.as<Convolve>();
  return conv != nullptr && conv->taps.count > kLongestFastKernel &&
         conv->taps.count <= kLongestRowKernel && conv->taps.stride * conv->taps.upsample == 1;
}

/// The plan with its longest kernels on the compiler's general convolution, wherever a stage has no
/// phases. This change alone can turn a poor plan into the best one.
RegionPlan with_longest_kernels_aligned(RegionPlan plan) {
  const std::vector<Step>& steps = plan.staged->region.steps;
  const auto taps = [&](std::size_t step) {
    const bool has_phases = plan.layouts[plan.staged->stages.of_step[step]].phases > 1;
    return has_long_kernel(steps[step]) && !has_phases ? taps_of(steps[step]).count : 0;
  };
  Index longest = 1;
  for (std::size_t step = 0; step < steps.size(); ++step) longest = std::max(longest, taps(step));
  for (std::size_t step = 0; step < steps.size(); ++step) {
    if (taps(step) == longest) plan.methods[step] = Method::Aligned;
  }
  return plan;
}

class MoveList {
 public:
  MoveList(Planner& planner, const RegionPlan& plan, std::size_t region)
      : planner_(planner), plan_(plan), region_(region) {}

  void add(const std::string& knob, const std::string& value, double change, double affected,
           std::function<void(RegionPlan&)> apply) {
    const std::string full_knob = std::to_string(region_) + " " + knob;
    moves.push_back(
        {full_knob + " " + value, full_knob, region_, change, affected, std::move(apply)});
  }

  void add_layouts(Index stage) {
    const double now = planner_.stage_cost(plan_, stage);
    RegionPlan trial = plan_;
    const bool keeps_long_kernels = plan_.staged->chunks > 1 && plan_.layouts[stage].phases == 1 &&
                                    with_longest_kernels_aligned(plan_) == plan_;
    for (const Layout& layout : planner_.layouts_for(plan_, stage)) {
      if (layout == plan_.layouts[stage]) continue;
      planner_.set_layout(trial, stage, layout);
      const double change = planner_.stage_cost(trial, stage) - now;
      // An equal cost means that no step runs in this stage's layout, so there is nothing to try.
      if (change == 0) continue;
      // The cost model tends to underprice the change of layout between two stages.
      const bool saves_a_border = matches_a_neighbour(stage, layout);
      double affected = (saves_a_border ? kDoubtOfBorder : 1) * now * copies(stage);
      // The cost model underprices a change from rows to columns and back most of all.
      if (saves_a_border && plan_.layouts[stage].columns && !layout.columns)
        affected = std::max(affected, kDoubtOfBorder * planner_.region_cost(plan_));
      add(stage_name(stage), name_of(layout), change * copies(stage), affected,
          [&planner = planner_, stage, layout, keeps_long_kernels](RegionPlan& plan) {
            planner.set_layout(plan, stage, layout);
            if (keeps_long_kernels) plan = with_longest_kernels_aligned(std::move(plan));
          });
      if (!saves_a_border) moves.back().traits = traits_of(stage, layout);
    }
  }

  /// Adds moves that change the method of each class of convolutions, and of all the stage's
  /// convolutions at once.
  void add_methods(Index stage) {
    const ConvClasses& classes = planner_.conv_classes(plan_, stage);
    const std::string knob = stage_name(stage) + name_of(plan_.layouts[stage]) + " method";
    RegionPlan trial = plan_;
    for (const MethodRow& row : all_methods()) {
      const Method method = row.method;
      const auto setting = [method](std::vector<Index> steps) {
        return [method, steps = std::move(steps)](RegionPlan& plan) {
          for (const Index step : steps) plan.methods[step] = method;
        };
      };
      std::vector<Index> together;
      double change = 0;
      double affected = 0;
      for (const std::vector<Index>& steps : classes) {
        trial.methods[steps[0]] = method;
        const auto count = static_cast<double>(steps.size());
        const double now = planner_.step_cost(plan_, steps[0]) * count;
        const double difference = (planner_.step_cost(trial, steps[0]) * count) - now;
        if (difference == 0 || !planner_.can_use(trial, steps[0])) continue;
        add(knob + std::to_string(steps[0]), std::string(row.name), difference, now,
            setting(steps));
        moves.back().traits = {knob + std::string(row.name)};
        if (method == Method::AsItWas) moves.back().as_rescue = macs_of(steps[0]) * count;
        if (difference > now / 2) continue;
        together.insert(together.end(), steps.begin(), steps.end());
        change += difference;
        affected += now;
      }
      if (together.empty()) continue;
      add(knob, std::string(row.name), change, affected, setting(together));
      moves.back().traits = {knob + std::string(row.name)};
    }
  }

  /// The cost model is least accurate for the compiler's general convolution, which runs the long
  /// kernels. So all kernels of one length are moved to the general convolution together, whatever
  /// their modelled cost.
  void add_long_kernels(Index stage) {
    std::map<Index, std::vector<Index>> by_length;
    for (const Index step : plan_.staged->stages.all[stage].steps) {
      const Step& own = plan_.staged->region.steps[step];
      if (has_long_kernel(own) && plan_.methods[step] != Method::Aligned)
        by_length[taps_of(own).count].push_back(step);
    }
    for (const auto& [length, steps] : by_length) {
      const double now = planner_.step_cost(plan_, steps[0]) * static_cast<double>(steps.size());
      add(stage_name(stage) + name_of(plan_.layouts[stage]) + " kernels", std::to_string(length), 0,
          2 * now, [steps](RegionPlan& plan) {
            for (const Index step : steps) plan.methods[step] = Method::Aligned;
          });
      moves.back().traits = {"long kernels " + std::to_string(length)};
    }
  }

  void add_switch(const std::string& knob, bool RegionPlan::* flag, double now) {
    RegionPlan trial = plan_;
    const bool value = trial.*flag = !(plan_.*flag);
    const double change = planner_.region_cost(trial) - now;
    if (change == 0) return;
    add(knob, value ? "on" : "off", change, std::max(now / 4, 4 * std::abs(change)),
        [flag, value](RegionPlan& plan) { plan.*flag = value; });
  }

  std::vector<Move> moves;

 private:
  [[nodiscard]] std::string stage_name(Index stage) const {
    return "chunks " + std::to_string(plan_.staged->chunks) + " stage " + std::to_string(stage);
  }

  /// Whether a neighbouring stage has the same rows and phases, in a width that suits its length.
  [[nodiscard]] bool matches_a_neighbour(Index stage, const Layout& layout) const {
    const auto matches = [&](Index other) {
      if (other < 0 || other >= std::ssize(plan_.layouts)) return false;
      Layout own = plan_.layouts[other];
      const double ratio = static_cast<double>(plan_.staged->stages.all[stage].length) /
                           static_cast<double>(plan_.staged->stages.all[other].length);
      own.width = std::llround(ratio * static_cast<double>(own.width));
      return own == layout;
    };
    return matches(stage - 1) || matches(stage + 1);
  }

  /// How `layout` differs from the stage's current layout: more or fewer rows, and more or fewer
  /// phases.
  [[nodiscard]] std::vector<std::string> traits_of(Index stage, const Layout& layout) const {
    const Layout& now = plan_.layouts[stage];
    std::vector<std::string> traits;
    const auto note = [&](const std::string& what, Index from, Index to) {
      if (from == to) return;
      traits.push_back(stage_name(stage) + (to > from ? " above " : " below ") +
                       std::to_string(from) + what);
    };
    note(" rows", now.rows, layout.rows);
    note(" phases", now.phases, layout.phases);
    return traits;
  }

  [[nodiscard]] double macs_of(Index number) const {
    const Step& step = plan_.staged->region.steps[number];
    const Convolve& conv = *step.as<Convolve>();
    return static_cast<double>(element_count(conv.weights.shape)) *
           static_cast<double>(
               ceil_div(plan_.staged->region.signals[step.output].length, conv.taps.upsample));
  }

  [[nodiscard]] double copies(Index stage) const {
    return plan_.staged->stages.all[stage].is_chunked ? static_cast<double>(plan_.staged->chunks)
                                                      : 1;
  }

  Planner& planner_;
  const RegionPlan& plan_;
  std::size_t region_;
};

}  // namespace

std::vector<Move> moves_from(Planner& planner, const RegionPlan& plan, std::size_t region,
                             const std::vector<Proposal>& proposals) {
  MoveList list(planner, plan, region);
  const double now = planner.region_cost(plan);
  for (std::size_t i = 0; i < proposals.size(); ++i) {
    // The cost model knows least about spills, and so about chunks.
    const double doubt = proposals[i].plan.staged == plan.staged ? 1 : 2;
    list.add("proposal", std::to_string(i), proposals[i].cost - now, doubt * now,
             [&proposal = proposals[i].plan](RegionPlan& changed) { changed = proposal; });
    list.moves.back().as_rescue = kMoreThanAnyMacs / static_cast<double>(i + 1);
    const std::string chunks = std::to_string(proposals[i].plan.staged->chunks) + " chunks";
    if (proposals[i].plan.staged != plan.staged) {
      const bool has_more = proposals[i].plan.staged->chunks > plan.staged->chunks;
      list.moves.back().traits = {chunks, has_more ? "more chunks" : "fewer chunks"};
    }
    const RegionPlan variant = with_longest_kernels_aligned(proposals[i].plan);
    if (proposals[i].plan.staged->chunks == 1 || variant == proposals[i].plan) continue;
    list.add("proposal with long kernels", std::to_string(i), proposals[i].cost - now, 2 * now,
             [variant](RegionPlan& changed) { changed = variant; });
  }
  for (const Switch& each : kSwitches) {
    if (!each.is_less_precise) list.add_switch(std::string(each.name), each.flag, now);
  }
  for (Index stage = 0; stage < std::ssize(plan.layouts); ++stage) {
    list.add_layouts(stage);
    list.add_methods(stage);
    list.add_long_kernels(stage);
  }
  return std::move(list.moves);
}

Move leaving_alone(std::size_t region) {
  const std::string key = std::to_string(region) + " left alone";
  return {.key = key, .knob = key, .region = region, .apply = [](RegionPlan& plan) {
            plan.rewrite = false;
          }};
}

}  // namespace wavefold
