#include "plan/settle.h"

#include <algorithm>

#include "plan/describe.h"

namespace wavefold {
namespace {

// One rejection may be a fluke of one method, so the next plan is simply tried. Two point to a
// stage, which is then looked for. After the last the region stays as it was.
constexpr int kStrikesToSuspectAStage = 2;
constexpr int kMostStrikes = 5;

/// Writes a stage as the user did: in one row, with each convolution as it was.
void make_plain(RegionPlan& plan, Index stage) {
  const Stage& facts = plan.staged->stages.all[stage];
  plan.layouts[stage] = {.width = facts.length};
  for (const Index step : facts.steps) plan.methods[step] = Method::AsItWas;
}

bool share_stage(const RegionPlan& a, const RegionPlan& b, Index stage) {
  const auto same_method = [&](Index step) { return a.methods[step] == b.methods[step]; };
  return a.rewrite && b.rewrite && a.staged == b.staged && a.layouts[stage] == b.layouts[stage] &&
         std::ranges::all_of(a.staged->stages.all[stage].steps, same_method);
}

class Settler {
 public:
  Settler(const Problem& problem, Ranking& ranking, const Checks& checks)
      : problem_(problem), ranking_(ranking), checks_(checks), strikes_(ranking.regions.size()) {}

  Plan run() {
    while (verdicts_.size() < checks_.most) {
      const Plan plan = ranking_.best();
      const auto objection = objection_to(plan);
      if (!objection) return best_that_passed(plan);
      if (!(objection->original_too ? rewrite_otherwise(plan, *objection)
                                    : drop_part(plan, *objection)))
        break;
    }
    return best_that_passed(problem_.untouched());
  }

 private:
  std::optional<Objection> objection_to(const Plan& plan) {
    const auto known = std::ranges::find(verdicts_, plan, &Verdict::first);
    if (known != verdicts_.end()) return known->second;
    return verdicts_.emplace_back(plan, checks_.objection_to(plan)).second;
  }

  /// A plan that was tried only to find a fault may be the best that passed.
  Plan best_that_passed(Plan best) {
    const auto known = std::ranges::find(verdicts_, best, &Verdict::first);
    bool best_failed = known != verdicts_.end() && known->second;
    for (const auto& [plan, objection] : verdicts_) {
      if (objection || plan == best) continue;
      if (best_failed || checks_.time_of(plan) < checks_.time_of(best)) best = plan;
      best_failed = false;
    }
    return best;
  }

  /// `first_parts(k)` rewrites only the first k of `count` parts. With none it passes, and with all
  /// it fails. Gives a part that turns a pass into a failure.
  Index bisect(Index count, const std::function<Plan(Index)>& first_parts) {
    Index passes = 0;
    Index fails = count;
    while (fails - passes > 1) {
      const Index middle = (passes + fails) / 2;
      (objection_to(first_parts(middle)) ? fails : passes) = middle;
    }
    return passes;
  }

  std::optional<std::size_t> region_at_fault(const Plan& plan) {
    std::vector<std::size_t> rewritten;
    for (std::size_t region = 0; region < plan.size(); ++region) {
      if (plan[region].rewrite) rewritten.push_back(region);
    }
    if (rewritten.empty()) return std::nullopt;
    const Plan untouched = problem_.untouched();
    return rewritten[bisect(std::ssize(rewritten), [&](Index count) {
      Plan part = untouched;
      for (Index i = 0; i < count; ++i) part[rewritten[i]] = plan[rewritten[i]];
      return part;
    })];
  }

  /// None if the region fails even with every stage plain.
  std::optional<Index> stage_at_fault(const RegionPlan& plan, std::size_t region) {
    const Index stages = std::ssize(plan.layouts);
    const auto first_stages = [&](Index count) {
      RegionPlan part = plan;
      for (Index stage = count; stage < stages; ++stage) make_plain(part, stage);
      return problem_.only(region, std::move(part));
    };
    if (objection_to(first_stages(0))) return std::nullopt;
    return bisect(stages, first_stages);
  }

  [[nodiscard]] double time_with(std::size_t region, const RegionPlan& own) const {
    Plan whole = ranking_.best();
    whole[region] = own;
    return checks_.time_of(whole);
  }

  /// Drops the plans that write the stage the same way, and adds this one with the stage plain.
  void replace_stage(const RegionPlan& faulty, std::size_t region, Index stage) {
    Alternatives& alternatives = ranking_.regions[region];
    std::erase_if(alternatives,
                  [&](const RegionPlan& other) { return share_stage(other, faulty, stage); });
    const auto time_of = [&](const RegionPlan& own) { return time_with(region, own); };
    RegionPlan repaired = faulty;
    make_plain(repaired, stage);
    if (repaired == faulty) return;
    // If a faster plan leads, the repaired one waits just behind it.
    const bool leads = time_of(repaired) < time_of(alternatives.front());
    if (leads || time_of(repaired) < time_of(problem_.untouched()[region]))
      alternatives.insert(alternatives.begin() + (leads ? 0 : 1), std::move(repaired));
  }

  bool is_cured_by_precise_gelu(Plan plan, std::size_t region) {
    const auto may_fuse = [](const Step& step) {
      return is_gelu(step) && step.as<Elementwise>()->may_fuse;
    };
    plan[region].fuses_gelu = false;
    return std::ranges::any_of(plan[region].staged->region.steps, may_fuse) &&
           !objection_to(problem_.only(region, plan[region]));
  }

  /// Joined gates are less precise, whatever the layout, so no other plan with them is tried.
  void drop_joined_gates(std::size_t region) {
    const auto is_joined = [](const RegionPlan& plan) {
      return plan.rewrite && plan.staged->region.has_joined_gates;
    };
    Alternatives& alternatives = ranking_.regions[region];
    std::erase_if(alternatives, is_joined);
    if (alternatives.front().rewrite) return;
    const auto apart =
        std::ranges::find_if_not(problem_.proposals[region], is_joined, &Proposal::plan);
    if (time_with(region, apart->plan) < time_with(region, alternatives.front()))
      alternatives.insert(alternatives.begin(), apart->plan);
  }

  /// False if nothing is left to drop.
  bool drop_part(const Plan& plan, const Objection& objection) {
    const auto region = region_at_fault(plan);
    if (!region) return false;
    Alternatives& alternatives = ranking_.regions[*region];
    alternatives.erase(alternatives.begin());
    if (plan[*region].staged->region.has_joined_gates) {
      drop_joined_gates(*region);
      ranking_.rejected.push_back(rejection_of(problem_.graph, plan[*region], objection));
      return true;
    }
    const int strikes = ++strikes_[*region];
    if (strikes == kStrikesToSuspectAStage && is_cured_by_precise_gelu(plan, *region)) {
      alternatives.insert(alternatives.begin(), plan[*region]);
      for (RegionPlan& own : alternatives) own.fuses_gelu = false;
      ranking_.rejected.push_back(rejection_of(problem_.graph, plan[*region], objection));
      return true;
    }
    const bool looks_for_stage = strikes >= kStrikesToSuspectAStage && strikes < kMostStrikes;
    const auto stage = looks_for_stage ? stage_at_fault(plan[*region], *region) : std::nullopt;
    if (stage) replace_stage(plan[*region], *region, *stage);
    if (strikes >= kStrikesToSuspectAStage && !stage)
      alternatives = {problem_.untouched()[*region]};
    ranking_.rejected.push_back(rejection_of(problem_.graph, plan[*region], objection, stage));
    return true;
  }

  /// Where the original fails too, leaving a region alone proves nothing. So the regions that were
  /// left alone are rewritten, though that is slower, and then each takes its next plan.
  bool rewrite_otherwise(const Plan& plan, const Objection& objection) {
    if (rewrites_anything(plan))
      ranking_.rejected.push_back({objection.check, objection.reason, "", describe(plan)});
    const auto can_leave_original = [](const Alternatives& own) {
      return own.size() > 1 && !own.front().rewrite;
    };
    const bool only_originals = std::ranges::any_of(ranking_.regions, can_leave_original);
    for (Alternatives& own : ranking_.regions) {
      const auto next = std::ranges::find_if(own, [&](const RegionPlan& other) {
        return other.rewrite && !have_same_layouts(other, own.front());
      });
      if (next == own.end() || (only_originals && own.front().rewrite)) continue;
      RegionPlan as_given = own.front();
      as_given.rewrite = false;
      own.erase(own.begin(), next);
      if (std::ranges::all_of(own, &RegionPlan::rewrite)) own.push_back(std::move(as_given));
    }
    return ranking_.best() != plan && ++strikes_with_original_ < kMostStrikes;
  }

  using Verdict = std::pair<Plan, std::optional<Objection>>;

  const Problem& problem_;
  Ranking& ranking_;
  const Checks& checks_;
  std::vector<int> strikes_;
  int strikes_with_original_ = 0;
  std::vector<Verdict> verdicts_;
};

}  // namespace

Plan settle(const Problem& problem, Ranking& ranking, const Checks& checks) {
  return Settler(problem, ranking, checks).run();
}

}  // namespace wavefold
