#include "plan/search.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <set>

#include "graph/quantization.h"
#include "htp/cost_model.h"
#include "lower/assemble.h"
#include "plan/describe.h"
#include "plan/moves.h"

namespace wavefold {
namespace {

// The cost model must promise this much before it alone may rewrite a region.
constexpr double kWorthRewriting = 0.8;
// How far the compiler's figure for a part tends to fall below the cost model's.
constexpr double kOptimism = 0.35;
constexpr double kLongShot = 0.1;
constexpr double kSmallestShare = 0.01;
constexpr double kSmallestGain = 0.002;
constexpr std::size_t kInFlight = 3;
constexpr double kChargePerOpWithoutCost = 0.01;

double predicted_compile_seconds(const Graph& graph, const Problem& problem) {
  constexpr double kPerCompile = 0.1;
  constexpr double kPerNode = 1.0 / 1000;
  constexpr double kPerModelledMicrosecond = 1.0 / 4000;
  const Target steady{.soc = "SA8255", .vtcm_mb = problem.estimator.vtcm_mb};
  return kPerCompile + (kPerNode * static_cast<double>(graph.nodes.size())) +
         (kPerModelledMicrosecond * modelled_total(graph, steady, problem.precision));
}

class Search {
 public:
  Search(Problem& problem, Estimator& estimator, const Options& options)
      : problem_(problem),
        estimator_(estimator),
        options_(options),
        limits_(limits_for(options.effort)) {
    if (options.max_plans > 0) limits_.trials = options.max_plans;
    for (const auto& proposals : problem.proposals) {
      best_.plan.push_back(proposals[0].plan);
      modelled_seed_ += proposals[0].cost;
    }
    best_.estimate.failure = "not compiled";
    moves_.resize(best_.plan.size());
  }

  std::vector<Trial> run() && {
    submit(best_.plan, std::nullopt);
    submit(problem_.modelled_best(), std::nullopt);
    while (!running_.empty()) {
      while (running_.size() < kInFlight && has_time() && submit_best_move()) {
      }
      receive();
      if (running_.empty() && has_time()) submit_best_move();
    }
    std::ranges::stable_sort(trials_, {},
                             [](const Trial& trial) { return score_of(trial.estimate); });
    return std::move(trials_);
  }

 private:
  struct Running {
    Plan plan;
    std::optional<Move> move;
    double score_before;
    std::future<Estimate> estimate;
  };

  [[nodiscard]] bool has_time() const {
    // The true time only steps in where the prediction was far too low.
    return predicted_seconds_ < limits_.compile_seconds &&
           true_seconds_ < 2 * limits_.compile_seconds &&
           trials_.size() + running_.size() < limits_.trials;
  }

  bool submit(Plan plan, std::optional<Move> move) {
    if (std::ranges::none_of(plan, &RegionPlan::rewrite)) return false;
    const auto graph = problem_.build(plan);
    if (!seen_.insert(std::hash<std::string>()(structure_of(*graph))).second) return false;
    predicted_seconds_ += predicted_compile_seconds(*graph, problem_);
    running_.push_back({std::move(plan), std::move(move), score_of(best_.estimate),
                        estimator_.estimate(problem_.to_estimate(graph), problem_.estimator,
                                            limits_.seconds_each)});
    return true;
  }

  /// The modelled gain if all goes well, less for a knob that has disappointed.
  double promise(const Move& move) {
    const auto tried = tried_.find(move.key);
    if (tried != tried_.end()) return tried->second;
    const double gain = (kOptimism * move.affected) - move.change;
    const double long_shot = kLongShot * move.affected * std::exp(-4 * move.change / move.affected);
    if (move.change > move.affected || move.affected < kSmallestShare * modelled_seed_) return 0;
    return std::max(gain, std::min(long_shot, move.affected)) / (1 + (misses_[move.knob] / 2));
  }

  bool submit_best_move() {
    while (true) {
      const Move* chosen = nullptr;
      double most = 0;
      for (std::size_t region = 0; region < moves_.size(); ++region) {
        if (!moves_[region]) {
          moves_[region] =
              moves_from(problem_.planner, best_.plan[region], region, problem_.proposals[region],
                         problem_.costs_left_alone[region]);
        }
        for (const Move& move : *moves_[region]) {
          const double own = promise(move);
          if (own <= most) continue;
          most = own;
          chosen = &move;
        }
      }
      if (chosen == nullptr) return false;
      tried_[chosen->key] = 0;
      Plan plan = best_.plan;
      chosen->apply(plan[chosen->region]);
      if (!submit(std::move(plan), *chosen)) continue;
      misses_[chosen->knob] += 1;
      return true;
    }
  }

  void receive() {
    Running done = std::move(running_.front());
    running_.pop_front();
    trials_.push_back({std::move(done.plan), done.estimate.get()});
    const Trial& trial = trials_.back();
    true_seconds_ += trial.estimate.compile_seconds;
    const double score = score_of(trial.estimate);
    if (done.move && score < done.score_before * (1 - kSmallestGain) &&
        std::isfinite(done.score_before)) {
      // It helped the plan it was made from. If another move has won meanwhile, try both together.
      misses_[done.move->knob] /= 2;
      tried_[done.move->key] = HUGE_VAL;
    }
    if (score < score_of(best_.estimate)) {
      if (best_move_ && done.score_before > score_of(best_.estimate) &&
          best_move_->knob != done.move.value_or(Move()).knob) {
        tried_[best_move_->key] = HUGE_VAL;
      }
      for (std::size_t region = 0; region < moves_.size(); ++region) {
        if (trial.plan[region] != best_.plan[region]) moves_[region].reset();
      }
      best_ = trial;
      best_move_ = done.move;
    }
    if (options_.progress)
      options_.progress(describe_progress(trials_.size(), best_.estimate, problem_.estimator));
  }

  Problem& problem_;
  Estimator& estimator_;
  const Options& options_;
  SearchLimits limits_;
  Trial best_;
  std::optional<Move> best_move_;
  std::vector<std::optional<std::vector<Move>>> moves_;
  std::deque<Running> running_;
  std::vector<Trial> trials_;
  std::set<std::size_t> seen_;
  std::map<std::string, double> tried_;
  std::map<std::string, double> misses_;
  double modelled_seed_ = 0;
  double predicted_seconds_ = 0;
  double true_seconds_ = 0;
};

}  // namespace

Problem::Problem(const Graph& source, const std::vector<Region>& regions, const Target& target,
                 Precision planned_precision)
    : graph(source),
      estimator(target),
      precision(planned_precision),
      planner(source, target, planned_precision) {
  const std::vector<double> costs = modelled_costs(graph, estimator, precision);
  for (const Region& region : regions) {
    proposals.push_back(planner.propose(region));
    double cost = 0;
    for (const std::int32_t node : region.nodes) cost += costs[node];
    costs_left_alone.push_back(cost);
  }
}

Plan Problem::modelled_best() const {
  Plan plan;
  for (std::size_t region = 0; region < proposals.size(); ++region) {
    plan.push_back(proposals[region][0].plan);
    plan.back().rewrite = proposals[region][0].cost < kWorthRewriting * costs_left_alone[region];
  }
  return plan;
}

Plan Problem::untouched() const {
  Plan plan = modelled_best();
  for (RegionPlan& region : plan) region.rewrite = false;
  return plan;
}

std::shared_ptr<const Graph> Problem::build(const Plan& plan) const {
  if (std::ranges::none_of(plan, &RegionPlan::rewrite)) return std::make_shared<const Graph>(graph);
  return std::make_shared<const Graph>(assemble(graph, plan, precision));
}

std::shared_ptr<const Graph> Problem::to_estimate(std::shared_ptr<const Graph> built) const {
  if (precision == Precision::Float16) return built;
  return std::make_shared<const Graph>(with_placeholder_quantization(*built, precision));
}

SearchLimits limits_for(Effort effort) {
  if (effort == Effort::Thorough)
    return {.compile_seconds = 1200, .seconds_each = 600, .trials = 600};
  return {.compile_seconds = 100, .seconds_each = 200, .trials = 64};
}

double score_of(const Estimate& estimate) {
  if (!estimate.failure.empty() || !estimate.microseconds) return HUGE_VAL;
  const auto unpriced = static_cast<double>(estimate.ops_without_cost);
  return *estimate.microseconds * (1 + (kChargePerOpWithoutCost * unpriced)) *
         (1 + static_cast<double>(estimate.ops_off_chip));
}

std::vector<Trial> search(Problem& problem, Estimator& estimator, const Options& options) {
  return Search(problem, estimator, options).run();
}

}  // namespace wavefold
