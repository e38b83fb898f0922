#include "search/planner.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "htp/chips.h"
#include "htp/cost_model.h"
#include "lower/methods.h"
#include "search/choices.h"
#include "search/one_chunk.h"
#include "stream/piece.h"

namespace wavefold {
namespace {

// A long stage is costed from this many of its steps, which keeps planning linear.
constexpr Index kSampledSteps = 48;
constexpr int kSweeps = 2;
// The cost model knows the user's own ops less well than those that wavefold writes.
constexpr double kDoubtOfOriginal = 2;

Shape class_of(const StagedRegion& staged, const Step& step) {
  const Convolve& conv = *step.as<Convolve>();
  const Index reader = staged.uses.only_reader(step.output);
  return {conv.taps.count,
          conv.taps.stride,
          conv.taps.upsample,
          conv.taps.step,
          conv.taps.offset,
          conv.groups,
          conv.weights.shape[0],
          conv.weights.shape[1],
          reader >= 0 && is_gelu(staged.region.steps[reader]) ? 1 : 0};
}

/// Whether the step is in the first chunk, or outside the chunks.
bool is_first_copy(const Region& region, const Step& step) {
  return region.signals[step.output].copy_of < 0;
}

}  // namespace

Planner::Planner(const Graph& graph, Target estimator, Precision precision,
                 const std::vector<StagePlan>& same_weights_as)
    : scratch_{.opset = graph.opset, .tensors = graph.tensors},
      source_tensors_(graph.tensors.size()),
      estimator_(std::move(estimator)),
      precision_(precision) {
  for (const StagePlan& stage : same_weights_as) {
    for (const ConvPlan& conv : stage.convs)
      required_[source_layer(conv.layer)] = {conv.method, stage.phases, stage.columns};
  }
  // All the convolutions that compute masks have this layer name, whatever their shape, so no one
  // arrangement fits them all.
  required_.erase(std::string(kMaskInput));
}

const Planner::Arrangement* Planner::required_of(const Step& step) const {
  if (step.as<Convolve>() == nullptr) return nullptr;
  const auto found = required_.find(source_layer(step.layer));
  return found == required_.end() ? nullptr : &found->second;
}

Planner::StageFacts& Planner::facts(const RegionPlan& plan, Index stage) {
  const auto [known, is_new] = facts_.try_emplace(plan.staged, plan.staged->stages.all.size());
  std::vector<StageFacts>& all = known->second;
  if (!is_new) return all[stage];
  const Region& region = plan.staged->region;
  const Stages& stages = plan.staged->stages;
  std::map<std::pair<Index, Shape>, std::size_t> classes;
  for (Index index = 0; index < std::ssize(region.steps); ++index) {
    const Step& step = region.steps[index];
    std::set<Index> touched{stages.of_signal[step.output]};
    for (const SignalId input : step.inputs) touched.insert(stages.of_signal[input]);
    for (const Index one : touched) {
      if (is_first_copy(region, step))
        (touched.size() == 1 ? all[one].inner_steps : all[one].border_steps).push_back(index);
    }
    if (step.as<Convolve>() == nullptr) continue;
    ConvClasses& own = all[stages.of_step[index]].classes;
    const auto [place, is_first] =
        classes.try_emplace({stages.of_step[index], class_of(*plan.staged, step)}, own.size());
    (is_first ? own.emplace_back() : own[place->second]).push_back(index);
  }
  for (const Port& port : region.entries)
    all[stages.of_signal[port.signal]].entries.push_back(port);
  for (const Port& port : region.exits) all[stages.of_signal[port.signal]].exits.push_back(port);
  return all[stage];
}

const ConvClasses& Planner::conv_classes(const RegionPlan& plan, Index stage) {
  return facts(plan, stage).classes;
}

double Planner::cost_of(const RegionPlan& plan, const std::function<void(Lowering&)>& lower) {
  scratch_.tensors.resize(source_tensors_);
  scratch_.nodes.clear();
  scratch_.inputs.clear();
  scratch_.outputs.clear();
  Builder builder(scratch_);
  Lowering lowering(scratch_, builder, plan);
  lower(lowering);
  return modelled_total(scratch_, estimator_, precision_);
}

double Planner::step_cost(const RegionPlan& plan, Index step) {
  const Region& region = plan.staged->region;
  const Index reader = plan.staged->uses.only_reader(region.steps[step].output);
  return cost_of(plan, [&](Lowering& lowering) {
    lowering.write(step);
    if (!keeps_stage_layout(plan.methods[step])) lowering.settled(region.steps[step].output);
    if (reader >= 0 && is_gelu(region.steps[reader])) lowering.write(reader);
  });
}

bool Planner::can_use(const RegionPlan& plan, Index step) const {
  const Method wanted = plan.methods[step];
  if (const Arrangement* required = required_of(plan.staged->region.steps[step]))
    return wanted == required->method;
  return usable_method(wanted, site_of(plan, step)).method == wanted;
}

void Planner::set_layout(RegionPlan& plan, Index stage, const Layout& layout) {
  plan.layouts[stage] = layout;
  StageFacts& known = facts(plan, stage);
  const auto [chosen, is_new] = known.methods.try_emplace(layout);
  for (std::size_t i = 0; i < known.classes.size(); ++i) {
    const Index example = known.classes[i][0];
    if (is_new) {
      std::pair best(HUGE_VAL, Method::Aligned);
      for (const MethodRow& row : all_methods()) {
        plan.methods[example] = row.method;
        if (!can_use(plan, example)) continue;
        const double doubt = row.method == Method::AsItWas ? kDoubtOfOriginal : 1;
        best = std::min(best, {doubt * step_cost(plan, example), row.method});
      }
      chosen->second.push_back(best.second);
    }
    for (const Index step : known.classes[i]) plan.methods[step] = chosen->second[i];
  }
}

double Planner::inner_cost(const RegionPlan& plan, Index stage) {
  StageFacts& known = facts(plan, stage);
  std::vector<Method> methods;
  methods.reserve(known.classes.size());
  for (const auto& steps : known.classes) methods.push_back(plan.methods[steps[0]]);
  const auto [cost, is_new] =
      known.inner_costs.try_emplace({plan.layouts[stage], std::move(methods)}, 0);
  if (!is_new || known.inner_steps.empty()) return cost->second;
  // The sample consists of runs of neighbouring steps, spread over the stage.
  constexpr Index kRun = 16;
  const Index total = std::ssize(known.inner_steps);
  const Index every = ceil_div(total, kSampledSteps);
  Index sampled = 0;
  const double sample = cost_of(plan, [&](Lowering& lowering) {
    for (Index i = 0; i < total; ++i) {
      if (i / kRun % every != 0) continue;
      lowering.write(known.inner_steps[i]);
      ++sampled;
    }
  });
  return cost->second = sample * static_cast<double>(total) / static_cast<double>(sampled);
}

double Planner::border_cost(const RegionPlan& plan, Index stage) {
  const StageFacts& known = facts(plan, stage);
  const StagedRegion& staged = *plan.staged;
  const auto is_read_in_its_stage = [&](SignalId id) {
    if (staged.region.signals[id].state_of >= 0) return false;
    return std::ranges::any_of(staged.uses.readers[id], [&](Index step) {
      const Step& reader = staged.region.steps[step];
      return staged.stages.of_signal[reader.output] == staged.stages.of_signal[id] &&
             reader.as<Retime>() == nullptr && reader.as<JoinTime>() == nullptr;
    });
  };
  // The cost of an entry or an exit also depends on the layouts of the neighbouring stages.
  std::set<Index> near{stage};
  for (const Index index : known.border_steps) {
    const Step& step = staged.region.steps[index];
    near.insert({staged.stages.of_signal[step.inputs[0]], staged.stages.of_signal[step.output]});
  }
  return cost_of(plan, [&](Lowering& lowering) {
    for (const Index one : near) {
      for (const Port& entry : facts(plan, one).entries) {
        scratch_.inputs.push_back(entry.tensor);
        lowering.enter(entry);
        if (is_read_in_its_stage(entry.signal)) lowering.settled(entry.signal);
      }
    }
    for (const Index index : known.border_steps) {
      const SignalId output = staged.region.steps[index].output;
      lowering.write(index);
      if (is_read_in_its_stage(output)) lowering.settled(output);
    }
    for (const Index one : near) {
      for (const Port& exit : facts(plan, one).exits)
        scratch_.outputs.push_back(lowering.leave(exit));
    }
  });
}

double Planner::stage_cost(const RegionPlan& plan, Index stage) {
  return inner_cost(plan, stage) + border_cost(plan, stage);
}

double Planner::region_cost(const RegionPlan& plan) {
  return cost_without(plan, std::vector<bool>(plan.staged->region.steps.size()));
}

double Planner::cost_outside_chunks(const RegionPlan& plan) {
  return cost_without(plan, steps_in_chunks(plan.staged->region));
}

double Planner::cost_without(const RegionPlan& plan, const std::vector<bool>& is_left_out) {
  const Region& region = plan.staged->region;
  return cost_of(plan, [&](Lowering& lowering) {
    for (const Port& entry : region.entries) {
      scratch_.inputs.push_back(entry.tensor);
      lowering.enter(entry);
    }
    for (Index step = 0; step < std::ssize(region.steps); ++step) {
      if (!is_left_out[step]) lowering.write(step);
    }
    for (const Port& exit : region.exits) scratch_.outputs.push_back(lowering.leave(exit));
  });
}

std::vector<Layout> Planner::layouts_for(const RegionPlan& plan, Index stage) {
  const Stages& stages = plan.staged->stages;
  std::vector<Index> capacities;
  for (const Index index : facts(plan, stage).border_steps) {
    const Step& step = plan.staged->region.steps[index];
    const Taps taps = taps_of(step);
    const Index from = stages.of_signal[step.inputs[0]];
    const Index to = stages.of_signal[step.output];
    capacities.push_back(to == stage ? plan.layouts[from].capacity() * taps.upsample / taps.stride
                                     : plan.layouts[to].capacity() * taps.stride / taps.upsample);
  }
  std::vector<Layout> choices = layout_choices(*plan.staged, stage, capacities, precision_);
  for (const Index step : stages.all[stage].steps) {
    const Arrangement* required = required_of(plan.staged->region.steps[step]);
    const auto differs = [&](const Layout& layout) {
      return layout.phases != required->phases || layout.columns != required->columns;
    };
    if (required != nullptr && !std::ranges::all_of(choices, differs))
      std::erase_if(choices, differs);
  }
  return choices;
}

RegionPlan Planner::starting_plan(const std::shared_ptr<const StagedRegion>& staged, Index rows) {
  RegionPlan plan{.staged = staged,
                  .precision = precision_,
                  .methods = std::vector(staged->region.steps.size(), Method::Aligned)};
  for (const Stage& stage : staged->stages.all) {
    Index own = rows;
    while (own > kTileHeight && stage.length < own * 4 * tile_width(2)) own /= 2;
    plan.layouts.push_back({.rows = own, .width = ceil_div(stage.length, own)});
  }
  for (Index stage = 0; stage < std::ssize(plan.layouts); ++stage)
    set_layout(plan, stage, Layout(plan.layouts[stage]));
  return plan;
}

void Planner::choose_edges(RegionPlan& plan) {
  const auto edge_cost = [&] {
    double cost = 0;
    for (Index stage = 0; stage < std::ssize(plan.layouts); ++stage) {
      const StageFacts& known = facts(plan, stage);
      if (!known.entries.empty() || !known.exits.empty()) cost += border_cost(plan, stage);
    }
    return cost;
  };
  // Entries are always transposed while flat. The compiler nearly always prefers that order,
  // whatever the cost model says.
  const double before = edge_cost();
  plan.transpose_exits_flat = !plan.transpose_exits_flat;
  if (edge_cost() >= before) plan.transpose_exits_flat = !plan.transpose_exits_flat;
}

void Planner::improve(RegionPlan& plan, bool keep_rows) {
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    choose_edges(plan);
    const std::vector<Layout> before = plan.layouts;
    for (Index stage = 0; stage < std::ssize(plan.layouts); ++stage) {
      const std::vector<Layout> choices = layouts_for(plan, stage);
      const bool keeps =
          keep_rows && std::ranges::count(choices, before[stage].rows, &Layout::rows) > 0;
      const bool is_a_choice = std::ranges::count(choices, before[stage]) > 0;
      std::pair best(is_a_choice ? stage_cost(plan, stage) : HUGE_VAL, before[stage]);
      for (const Layout& layout : choices) {
        if (keeps && layout.rows != before[stage].rows) continue;
        set_layout(plan, stage, layout);
        if (inner_cost(plan, stage) >= best.first) continue;
        if (const double cost = stage_cost(plan, stage); cost < best.first) best = {cost, layout};
      }
      set_layout(plan, stage, best.second);
    }
    if (plan.layouts == before) break;
  }
}

std::vector<Proposal> Planner::propose(const Region& region) {
  std::vector<Proposal> proposals;
  const auto add = [&](const RegionPlan& plan) {
    if (std::ranges::count(proposals, plan, &Proposal::plan) == 0)
      proposals.push_back({plan, region_cost(plan)});
  };
  std::vector<std::shared_ptr<const StagedRegion>> choices;
  for (const Region& spelling : spelling_choices(region, precision_))
    std::ranges::copy(chunk_choices(spelling, estimator_, precision_), std::back_inserter(choices));
  for (const auto& staged : choices) {
    for (const Index rows : {kTileHeight, 2 * kTileHeight, 4 * kTileHeight}) {
      RegionPlan plan = starting_plan(staged, rows);
      improve(plan, true);
      add(plan);
      if (rows != kTileHeight) continue;
      improve(plan, false);
      add(plan);
    }
  }
  std::ranges::stable_sort(proposals, {}, &Proposal::cost);
  return proposals;
}

}  // namespace wavefold
