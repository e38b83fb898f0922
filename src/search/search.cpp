#include "search/search.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <deque>
#include <set>

#include "htp/cost_model.h"
#include "search/describe.h"
#include "search/moves.h"

namespace wavefold {
namespace {

// How far the compiler's figure for a part tends to fall below the cost model's.
constexpr double kOptimism = 0.3;
constexpr double kLongShot = 0.1;
constexpr double kSmallestShare = 0.01;
constexpr double kSmallestGain = 0.002;
// A gain below this share does not renew the search's patience.
constexpr double kRealGain = 0.01;
// A move that slows its plan by this share halves the expected gain of similar moves.
constexpr double kHalvingLoss = 0.05;
// However long its compiles take, a search goes on until this many compiles have brought no real
// gain.
constexpr std::size_t kLeastPatience = 5;
// When it runs out of moves, a search restarts at most this many times, each time from a plan
// within kRestartMargin of its best.
constexpr std::size_t kMostRestarts = 2;
constexpr double kRestartMargin = 0.1;
// A search has up to this many moves waiting for an estimate. The number is fixed, so that the
// result is the same on any machine.
constexpr std::size_t kInFlight = 3;
// The search also ends once the compiles have really taken this many times their budget.
constexpr double kOverdraft = 2;
// A plan that is this many times slower than modelled has a layer that the cost model misjudges.
constexpr double kSurprise = 2;

std::string text_of(const Trial& trial, const std::optional<Move>& move) {
  const Estimate& estimate = trial.estimate;
  std::string text =
      (move ? move->key : "first proposal") + ": " +
      (compiled(estimate) ? std::to_string(std::llround(estimate.microseconds.value_or(0))) + " us"
                          : estimate.failure) +
      ", " + std::to_string(estimate.ops_without_cost) + " ops with no cost, compiled in " +
      std::to_string(estimate.compile_seconds) + " s\n";
  for (const RegionPlan& region : trial.plan.regions) {
    if (!region.rewrite) continue;
    for (const std::string& line : describe(RegionPlans{region})) text += "  " + line + "\n";
  }
  return text;
}

bool share_a_layout(const RegionPlan& a, const RegionPlan& b) {
  if (!a.rewrite || !b.rewrite) return true;
  return std::ranges::find_first_of(a.layouts, b.layouts) != a.layouts.end();
}

/// The region to search on one chunk: the region that the seed rewrites, if it has several chunks
/// and is slow to compile.
Scope long_region(const Problem& problem, const SearchTask& task) {
  const RegionPlans& regions = task.seed.regions;
  const auto own = std::ranges::find_if(regions, &RegionPlan::rewrite);
  const auto is_rounded = [](const Signal& signal) { return signal.grid.has_value(); };
  const bool suits = task.doubtful.empty() && own != regions.end() && own->staged->chunks > 2 &&
                     std::ranges::none_of(own->staged->region.signals, is_rounded);
  if (!suits || problem.compiles.predicted_seconds(*problem.build(task.seed, task.scope)) <
                    kSlowCompileSeconds) {
    return std::nullopt;
  }
  return own - regions.begin();
}

class Search {
 public:
  Search(Problem& problem, const SearchTask& task, Deadline& deadline, const Options& options)
      : problem_(problem),
        task_(task),
        deadline_(deadline),
        options_(options),
        long_region_(long_region(problem, task)),
        best_{task.seed, {.failure = "not compiled"}},
        moves_(task.seed.regions.size()) {
    for (std::size_t region = 0; region < moves_.size(); ++region) {
      if (task.seed.regions[region].rewrite) modelled_seed_ += problem.proposals[region][0].cost;
    }
    if (!submit(best_.plan, std::nullopt)) submit_best_move();
  }

  [[nodiscard]] bool is_over() const { return running_.empty(); }
  [[nodiscard]] double best_microseconds() const { return best_microseconds_; }
  [[nodiscard]] std::size_t plans_compiled() const { return trials_.size(); }

  /// The share of the search's budget that is spent.
  [[nodiscard]] double share_done() const {
    const double by_count = static_cast<double>(trials_.size()) / static_cast<double>(task_.trials);
    return is_over() ? 1 : std::max(by_count, received_seconds_ / task_.compile_seconds);
  }

  void fill() {
    while (running_.size() < kInFlight && may_go_on() && submit_best_move()) {
    }
  }

  /// Starts the compiles that the search is likely to need next, without waiting for them.
  void look_ahead(std::size_t count) {
    std::set<std::string> taken;
    while (taken.size() < count && may_go_on()) {
      const Move* move = best_move(taken);
      if (move == nullptr) return;
      taken.insert(move->key);
      if (const auto graph = graph_of(after(*move))) problem_.compiles.start(graph);
    }
  }

  void step() {
    receive();
    while (running_.empty() && has_budget() && (has_converged() || !submit_best_move()) &&
           restart()) {
    }
  }

  std::vector<Trial> trials() && {
    // A slight gain on one chunk may not hold for the whole region. Among such ties the earliest
    // plan comes first, since the cost model rated it highest.
    const auto is_tied = [&](const Trial& trial) {
      return score_of(trial.estimate) < (1 + kRealGain) * lowest_score_;
    };
    std::ranges::stable_sort(trials_, {}, [&](const Trial& trial) {
      return long_region_ && is_tied(trial) ? 0 : score_of(trial.estimate);
    });
    return std::move(trials_);
  }

 private:
  struct Running {
    Plan plan;
    std::optional<Move> move;
    double score_before;
    double modelled;
    double predicted_seconds;
    Compiles::Pending estimate;
  };

  [[nodiscard]] std::size_t started() const { return trials_.size() + running_.size(); }

  [[nodiscard]] bool has_converged() const {
    return started() >= last_real_gain_ + kLeastPatience &&
           predicted_seconds_ >= seconds_at_real_gain_ + task_.patience;
  }

  /// The budget counts predicted seconds, so that the search is the same on any machine. Measured
  /// CPU time is a backstop.
  bool has_budget() {
    return predicted_seconds_ < task_.compile_seconds &&
           true_seconds_ < kOverdraft * task_.compile_seconds && started() < task_.trials &&
           !deadline_.cuts_short();
  }

  bool may_go_on() { return !has_converged() && has_budget(); }

  void renew_patience() {
    last_real_gain_ = trials_.size();
    seconds_at_real_gain_ = received_seconds_;
  }

  /// The graph to compile for the plan. Null if the plan is not worth a compile.
  [[nodiscard]] std::shared_ptr<const Graph> graph_of(const Plan& plan) const {
    if (!plan.rewrites_a_region() ||
        (long_region_ && plan.regions[*long_region_].staged->chunks == 1))
      return nullptr;
    auto graph = long_region_ ? problem_.build_one_chunk(plan.regions[*long_region_])
                              : problem_.build(plan, task_.scope);
    return problem_.would_miscompute(*graph) ? nullptr : graph;
  }

  bool submit(Plan plan, std::optional<Move> move) {
    const auto graph = graph_of(plan);
    if (!graph || !seen_.insert(fingerprint_of(*graph)).second) return false;
    const double seconds = problem_.compiles.predicted_seconds(*graph);
    predicted_seconds_ += seconds;
    const Compiles& compiles = problem_.compiles;
    running_.push_back({std::move(plan), std::move(move), score_of(best_.estimate),
                        modelled_total(*graph, compiles.ranks, compiles.precision), seconds,
                        problem_.compiles.start(graph)});
    return true;
  }

  /// The move's modelled gain at best, reduced if earlier moves of the same knob have lost.
  double promise(const Move& move) {
    const auto tried = tried_.find(move.key);
    if (tried != tried_.end()) return tried->second;
    if (!task_.doubtful.empty()) return 1;
    if (is_surprised_ && move.as_rescue > 0) return move.as_rescue;
    const double gain = (kOptimism * move.affected) - move.change;
    const double long_shot = kLongShot * move.affected * std::exp(-4 * move.change / move.affected);
    if (move.change > move.affected || move.affected < kSmallestShare * modelled_seed_) return 0;
    double halvings = 0;
    for (const std::string& trait : move.traits) halvings += setbacks_[{move.region, trait}];
    return std::max(gain, std::min(long_shot, move.affected)) * std::exp2(-halvings) /
           (1 + (misses_[move.knob] / 2));
  }

  std::vector<Move> moves_in(std::size_t region) {
    if (!task_.doubtful.empty()) {
      if (std::ranges::count(task_.doubtful, region) == 0) return {};
      return {leaving_alone(region)};
    }
    if (!task_.seed.regions[region].rewrite) return {};
    return moves_from(problem_.planner, best_.plan.regions[region], region,
                      problem_.proposals[region]);
  }

  const Move* best_move(const std::set<std::string>& except = {}) {
    const Move* chosen = nullptr;
    double most = 0;
    for (std::size_t region = 0; region < moves_.size(); ++region) {
      if (!moves_[region]) moves_[region] = moves_in(region);
      for (const Move& move : *moves_[region]) {
        const double own = except.contains(move.key) ? 0 : promise(move);
        if (own <= most) continue;
        most = own;
        chosen = &move;
      }
    }
    return chosen;
  }

  [[nodiscard]] Plan after(const Move& move) const {
    Plan plan = best_.plan;
    move.apply(plan.regions[move.region]);
    return plan;
  }

  bool submit_best_move() {
    while (const Move* chosen = best_move()) {
      tried_[chosen->key] = 0;
      if (!submit(after(*chosen), *chosen)) continue;
      misses_[chosen->knob] += 1;
      return true;
    }
    return false;
  }

  /// Leaves a local optimum for the next best plan in other layouts. False if there is none. A
  /// converged search has tried enough plans nearby, so it restarts only from a distant plan.
  bool restart() {
    left_behind_.push_back(best_.plan);
    if (!task_.doubtful.empty() || left_behind_.size() > kMostRestarts) return false;
    const Trial* next = nullptr;
    double limit = (1 + kRestartMargin) * lowest_score_;
    for (const Trial& trial : trials_) {
      const auto is_alike = [&](const Plan& earlier) {
        return std::ranges::equal(earlier.regions, trial.plan.regions,
                                  has_converged() ? share_a_layout : have_same_layouts);
      };
      if (score_of(trial.estimate) >= limit || std::ranges::any_of(left_behind_, is_alike) ||
          !could_win(trial.estimate)) {
        continue;
      }
      next = &trial;
      limit = score_of(trial.estimate);
    }
    if (next == nullptr) return false;
    best_ = *next;
    best_move_.reset();
    renew_patience();
    std::ranges::fill(moves_, std::nullopt);
    return true;
  }

  /// False if the plan's estimate omits more ops than the original's. The original can take minutes
  /// to compile, so this function waits for that compile only when necessary, and never for a long
  /// region. For a long region, the score's charge for ops with no cost steers the search instead.
  [[nodiscard]] bool could_win(const Estimate& plan) const {
    if (long_region_) return true;
    const Estimate hides_nothing{.microseconds = 0};
    const Estimate& known = compiled(best_.estimate) ? best_.estimate : hides_nothing;
    return !hides_more_work(plan, known) || !hides_more_work(plan, task_.original.get());
  }

  void learn_from(const Move& move, double slowdown) {
    if (!std::isfinite(slowdown)) return;
    for (const std::string& trait : move.traits) {
      double& setback = setbacks_[{move.region, trait}];
      setback = slowdown < 1 ? 0 : setback + (std::log(slowdown) / kHalvingLoss);
    }
  }

  void receive() {
    Running done = std::move(running_.front());
    running_.pop_front();
    const Estimate& own = done.estimate.get();
    const Estimate whole =
        long_region_ ? problem_.repeated(own, done.plan.regions[*long_region_]) : own;
    const Trial& trial =
        trials_.emplace_back(std::move(done.plan), whole, long_region_.has_value());
    received_seconds_ += done.predicted_seconds;
    if (options_.dump) options_.dump("trial", text_of(trial, done.move));
    true_seconds_ += trial.estimate.compile_seconds;
    const double score = could_win(trial.estimate) ? score_of(trial.estimate) : HUGE_VAL;
    if (done.move && score < done.score_before * (1 - kSmallestGain) &&
        std::isfinite(done.score_before)) {
      // The move helped its own plan. If another move has won meanwhile, try both together.
      misses_[done.move->knob] /= 2;
      tried_[done.move->key] = HUGE_VAL;
    }
    if (done.move) learn_from(*done.move, score / done.score_before);
    if (score < score_at_real_gain_ * (1 - kRealGain)) {
      score_at_real_gain_ = score;
      renew_patience();
    }
    if (score < score_of(best_.estimate)) {
      if (best_move_ && done.score_before > score_of(best_.estimate) &&
          best_move_->knob != done.move.value_or(Move()).knob) {
        tried_[best_move_->key] = HUGE_VAL;
      }
      for (std::size_t region = 0; region < moves_.size(); ++region) {
        if (trial.plan.regions[region] != best_.plan.regions[region]) moves_[region].reset();
      }
      best_ = trial;
      if (score < lowest_score_) best_microseconds_ = *whole.microseconds;
      lowest_score_ = std::min(lowest_score_, score);
      is_surprised_ = *own.microseconds > kSurprise * done.modelled;
      best_move_ = done.move;
    }
  }

  Problem& problem_;
  const SearchTask& task_;
  Deadline& deadline_;
  const Options& options_;
  Scope long_region_;
  Trial best_;  // The best trial since the last restart.
  std::vector<Plan> left_behind_;
  double lowest_score_ = HUGE_VAL;
  double best_microseconds_ = HUGE_VAL;  // Of the plan with `lowest_score_`.
  std::optional<Move> best_move_;
  std::vector<std::optional<std::vector<Move>>> moves_;
  std::deque<Running> running_;
  std::vector<Trial> trials_;
  std::set<std::size_t> seen_;
  std::map<std::string, double> tried_;
  std::map<std::string, double> misses_;
  std::map<std::pair<std::size_t, std::string>, double> setbacks_;  // By region and trait.
  bool is_surprised_ = false;
  double modelled_seed_ = 0;
  double predicted_seconds_ = 0;
  double received_seconds_ = 0;
  double true_seconds_ = 0;
  double score_at_real_gain_ = HUGE_VAL;
  double seconds_at_real_gain_ = 0;
  std::size_t last_real_gain_ = 0;
};

/// The time left is the least of the caller's limit and what the whole budget would take.
std::string progress_of(const std::deque<Search>& searches, const std::vector<SearchTask>& tasks,
                        double seconds_so_far, double seconds_left, const Target& estimator) {
  std::size_t plans = 0;
  double best = 0;
  double done = 0;
  double all = 0;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    plans += searches[i].plans_compiled();
    best += searches[i].best_microseconds();
    done += std::min(searches[i].share_done(), 1.0) * tasks[i].compile_seconds;
    all += tasks[i].compile_seconds;
  }
  std::string text = "Searching: " + std::to_string(plans) + (plans == 1 ? " plan" : " plans");
  if (tasks.size() > 1) text += " for " + std::to_string(tasks.size()) + " regions";
  if (std::isfinite(best))
    text +=
        ", the best estimated at " + std::to_string(std::llround(best)) + " us on " + estimator.soc;
  const double left =
      std::clamp(seconds_so_far * (all - done) / done, 0.0, std::max(seconds_left, 0.0));
  return std::isfinite(left)
             ? text + ", at most about " + std::to_string(std::llround(left)) + " s left"
             : text;
}

}  // namespace

std::vector<std::vector<Trial>> search(Problem& problem, const std::vector<SearchTask>& tasks,
                                       Deadline& deadline, const Options& options) {
  const auto start = std::chrono::steady_clock::now();
  std::deque<Search> searches;
  for (const SearchTask& task : tasks) searches.emplace_back(problem, task, deadline, options);
  while (const auto active = std::ranges::count(searches, false, &Search::is_over)) {
    const Index spare = (options.jobs / active) - static_cast<Index>(kInFlight);
    for (Search& own : searches) {
      if (own.is_over()) continue;
      own.fill();
      if (spare > 0) own.look_ahead(spare);
    }
    for (Search& own : searches) {
      if (own.is_over()) continue;
      own.step();
      if (!options.progress) continue;
      const std::chrono::duration<double> so_far = std::chrono::steady_clock::now() - start;
      options.progress(progress_of(searches, tasks, so_far.count(), deadline.seconds_left(),
                                   problem.compiles.ranks));
    }
  }
  std::vector<std::vector<Trial>> trials;
  trials.reserve(searches.size());
  for (Search& own : searches) trials.push_back(std::move(own).trials());
  return trials;
}

}  // namespace wavefold
