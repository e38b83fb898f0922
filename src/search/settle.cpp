#include "search/settle.h"

#include <algorithm>

#include "search/describe.h"
#include "search/switches.h"

namespace wavefold {
namespace {

// After one rejection in a region, its next plan is simply tried. After two, the stage at fault is
// searched for. After kMostStrikes, the region is left alone.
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
  Settler(const Problem& problem, Ranking& ranking, Checks& checks)
      : problem_(problem), ranking_(ranking), checks_(checks), strikes_(ranking.regions.size()) {}

  Plan run(std::size_t most_checks) {
    for (const std::size_t end = checks_.count() + most_checks; checks_.count() < end;) {
      const Plan plan = ranking_.best();
      const auto objection = objection_to(plan);
      // A plan that was tried only to find a fault may be the best that passed.
      if (!objection) return checks_.best_that_passed(plan);
      if (checks_.is_out_of_time() ||
          !(objection->original_too ? rewrite_otherwise(plan, *objection)
                                    : drop_site(plan) || drop_part(plan, *objection))) {
        break;
      }
    }
    return checks_.best_that_passed(problem_.untouched());
  }

 private:
  std::optional<Objection> objection_to(const Plan& plan) { return checks_.objection_to(plan); }

  [[nodiscard]] Plan only(std::size_t region, RegionPlan own) const {
    return ranking_.best().only_sites().with(region, std::move(own));
  }

  /// Returns the index of a part that turns a pass into a failure. `first_parts(k)` is the plan
  /// that rewrites only the first k of `count` parts. That plan must pass for 0, and fail for
  /// `count`.
  Index bisect(Index count, const std::function<Plan(Index)>& first_parts) {
    Index passes = 0;
    Index fails = count;
    while (fails - passes > 1) {
      const Index middle = (passes + fails) / 2;
      (objection_to(first_parts(middle)) ? fails : passes) = middle;
    }
    return passes;
  }

  /// Finds the respelled site that causes the failure, and drops it. Returns false if the
  /// respellings pass by themselves, so that a region must be at fault.
  bool drop_site(const Plan& plan) {
    const auto objection = plan.respells_a_site() ? objection_to(plan.only_sites()) : std::nullopt;
    if (!objection || objection->original_too || checks_.is_out_of_time()) return false;
    std::vector<std::size_t> chosen;
    for (std::size_t site = 0; site < plan.respelled.size(); ++site) {
      if (plan.respelled[site]) chosen.push_back(site);
    }
    const std::size_t site = chosen[bisect(std::ssize(chosen), [&](Index count) {
      Plan part = problem_.untouched();
      for (Index i = 0; i < count; ++i) part.respelled[chosen[i]] = true;
      return part;
    })];
    ranking_.respelled[site] = false;
    ranking_.rejected.push_back({objection->check,
                                 objection->reason,
                                 problem_.sites[site].layer,
                                 {problem_.sites[site].what}});
    return true;
  }

  std::optional<std::size_t> region_at_fault(const Plan& plan) {
    std::vector<std::size_t> rewritten;
    for (std::size_t region = 0; region < plan.regions.size(); ++region) {
      if (plan.regions[region].rewrite) rewritten.push_back(region);
    }
    if (rewritten.empty()) return std::nullopt;
    return rewritten[bisect(std::ssize(rewritten), [&](Index count) {
      Plan part = plan.only_sites();
      for (Index i = 0; i < count; ++i) part.regions[rewritten[i]] = plan.regions[rewritten[i]];
      return part;
    })];
  }

  /// The stage that causes the failure. None if the region fails even with every stage plain.
  std::optional<Index> stage_at_fault(const RegionPlan& plan, std::size_t region) {
    const Index stages = std::ssize(plan.layouts);
    const auto first_stages = [&](Index count) {
      RegionPlan part = plan;
      for (Index stage = count; stage < stages; ++stage) make_plain(part, stage);
      return only(region, std::move(part));
    };
    if (objection_to(first_stages(0))) return std::nullopt;
    return bisect(stages, first_stages);
  }

  [[nodiscard]] double time_with(std::size_t region, const RegionPlan& own) const {
    return checks_.time_of(ranking_.best().with(region, own));
  }

  /// Drops the plans that write the stage as `faulty` does, and adds `faulty` with that stage made
  /// plain.
  void replace_stage(const RegionPlan& faulty, std::size_t region, Index stage) {
    Alternatives& alternatives = ranking_.regions[region];
    std::erase_if(alternatives,
                  [&](const RegionPlan& other) { return share_stage(other, faulty, stage); });
    const auto time_of = [&](const RegionPlan& own) { return time_with(region, own); };
    RegionPlan repaired = faulty;
    make_plain(repaired, stage);
    if (repaired == faulty) return;
    // If the first plan is faster, the repaired plan goes second.
    const bool leads = time_of(repaired) < time_of(alternatives.front());
    if (leads || time_of(repaired) < time_of(problem_.untouched().regions[region]))
      alternatives.insert(alternatives.begin() + (leads ? 0 : 1), std::move(repaired));
  }

  /// Finds a switch that trades precision for speed and causes the failure, and turns it off in all
  /// of the region's plans. False if there is none.
  bool is_cured_by_precision(const RegionPlan& faulty, std::size_t region) {
    for (const Switch& each : kSwitches) {
      RegionPlan precise = faulty;
      precise.*each.flag = false;
      if (!each.is_less_precise ||
          fingerprint_of(*problem_.build(only(region, precise))) ==
              fingerprint_of(*problem_.build(only(region, faulty))) ||
          objection_to(only(region, precise))) {
        continue;
      }
      Alternatives& alternatives = ranking_.regions[region];
      alternatives.insert(alternatives.begin(), faulty);
      for (RegionPlan& own : alternatives) own.*each.flag = false;
      return true;
    }
    return false;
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

  /// Drops the plan of the region that causes the failure. Returns false if nothing is left to
  /// drop.
  bool drop_part(const Plan& plan, const Objection& objection) {
    const auto region = region_at_fault(plan);
    if (!region) return false;
    const RegionPlan& faulty = plan.regions[*region];
    Alternatives& alternatives = ranking_.regions[*region];
    alternatives.erase(alternatives.begin());
    std::optional<Index> stage;
    if (faulty.staged->region.has_joined_gates) {
      drop_joined_gates(*region);
    } else if (const int strikes = ++strikes_[*region];
               strikes > kStrikesToSuspectAStage ||
               (strikes == kStrikesToSuspectAStage && !is_cured_by_precision(faulty, *region))) {
      if (strikes < kMostStrikes) stage = stage_at_fault(faulty, *region);
      if (stage) replace_stage(faulty, *region, *stage);
      if (!stage) alternatives = {problem_.untouched().regions[*region]};
    }
    ranking_.rejected.push_back(rejection_of(problem_.graph, faulty, objection, stage));
    return true;
  }

  /// If the original fails too, leaving a region alone proves nothing. So the sites and regions
  /// that were left alone are rewritten, even though they become slower, and then each region takes
  /// its next plan.
  bool rewrite_otherwise(const Plan& plan, const Objection& objection) {
    if (plan.rewrites_a_region())
      ranking_.rejected.push_back({objection.check, objection.reason, "", describe(plan.regions)});
    if (strikes_with_original_++ == 0 && std::ranges::count(plan.respelled, false) > 0) {
      ranking_.respelled.assign(plan.respelled.size(), true);
      return true;
    }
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
    return ranking_.best() != plan && strikes_with_original_ < kMostStrikes;
  }

  const Problem& problem_;
  Ranking& ranking_;
  Checks& checks_;
  std::vector<int> strikes_;
  int strikes_with_original_ = 0;
};

}  // namespace

Plan settle(const Problem& problem, Ranking& ranking, Checks& checks, const Budget& budget) {
  const Plan plan = Settler(problem, ranking, checks).run(budget.checks);
  // Without the regions that were dropped, the rest may no longer gain anything.
  const bool is_futile = !checks.original_fails() && loses_to(problem, plan, plan.only_sites());
  return is_futile ? checks.best_that_passed(problem.untouched()) : plan;
}

}  // namespace wavefold
