#include "plan/search.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <set>

#include "htp/cost_model.h"
#include "plan/moves.h"

namespace wavefold {
namespace {

// How far the compiler's figure for a part tends to fall below the cost model's.
constexpr double kOptimism = 0.3;
constexpr double kLongShot = 0.1;
constexpr double kSmallestShare = 0.01;
constexpr double kSmallestGain = 0.002;
constexpr std::size_t kInFlight = 3;
// A plan this much slower than the cost model's price has a layer that the model misjudges.
constexpr double kSurprise = 2;

double predicted_compile_seconds(const Graph& graph, const Problem& problem) {
  constexpr double kPerCompile = 0.1;
  constexpr double kPerNode = 1.0 / 1000;
  constexpr double kPerModelledMicrosecond = 1.0 / 4000;
  constexpr double kPerWeight = 1e-7;
  constexpr double kFreeWeights = 1e7;
  double weights = 0;
  for (const Node& node : graph.nodes) {
    const TensorId id = macs(graph, node) > 0 ? node.inputs[1] : kNoTensor;
    if (id != kNoTensor) weights += static_cast<double>(element_count(*graph.tensors[id].shape));
  }
  const Target steady{.soc = "SA8255", .vtcm_mb = problem.estimator.vtcm_mb};
  return kPerCompile + (kPerWeight * std::max(weights - kFreeWeights, 0.0)) +
         (kPerNode * static_cast<double>(graph.nodes.size())) +
         (kPerModelledMicrosecond * modelled_total(graph, steady, problem.precision));
}

class Search {
 public:
  Search(Problem& problem, Compiles& compiles, const SearchTask& task)
      : problem_(problem), compiles_(compiles), task_(task), moves_(task.seed.size()) {
    best_ = {task.seed, {.failure = "not compiled"}};
    for (std::size_t region = 0; region < moves_.size(); ++region) {
      if (task.seed[region].rewrite) modelled_seed_ += problem.proposals[region][0].cost;
    }
  }

  std::vector<Trial> run() && {
    if (!submit(best_.plan, std::nullopt)) submit_best_move();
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
    double modelled;
    Compiles::Pending estimate;
  };

  [[nodiscard]] bool has_time() const {
    // Predicted seconds make the search repeat on any machine. Measured CPU time is a backstop.
    return predicted_seconds_ < task_.compile_seconds &&
           true_seconds_ < 2 * task_.compile_seconds &&
           trials_.size() + running_.size() < task_.trials;
  }

  bool submit(Plan plan, std::optional<Move> move) {
    if (!rewrites_anything(plan)) return false;
    const auto graph = problem_.build(plan, task_.scope);
    if (!seen_.insert(fingerprint_of(*graph)).second || problem_.would_miscompute(*graph))
      return false;
    predicted_seconds_ += predicted_compile_seconds(*graph, problem_);
    running_.push_back({std::move(plan), std::move(move), score_of(best_.estimate),
                        modelled_total(*graph, problem_.estimator, problem_.precision),
                        compiles_.start(graph, problem_.estimator)});
    return true;
  }

  /// The modelled gain if all goes well, less for a knob that has disappointed.
  double promise(const Move& move) {
    const auto tried = tried_.find(move.key);
    if (tried != tried_.end()) return tried->second;
    if (!task_.doubtful.empty()) return 1;
    if (is_surprised_ && move.as_rescue > 0) return move.as_rescue;
    const double gain = (kOptimism * move.affected) - move.change;
    const double long_shot = kLongShot * move.affected * std::exp(-4 * move.change / move.affected);
    if (move.change > move.affected || move.affected < kSmallestShare * modelled_seed_) return 0;
    return std::max(gain, std::min(long_shot, move.affected)) / (1 + (misses_[move.knob] / 2));
  }

  std::vector<Move> moves_in(std::size_t region) {
    if (!task_.doubtful.empty()) {
      if (std::ranges::count(task_.doubtful, region) == 0) return {};
      return {leaving_alone(region)};
    }
    if (!task_.seed[region].rewrite) return {};
    return moves_from(problem_.planner, best_.plan[region], region, problem_.proposals[region]);
  }

  bool submit_best_move() {
    while (true) {
      const Move* chosen = nullptr;
      double most = 0;
      for (std::size_t region = 0; region < moves_.size(); ++region) {
        if (!moves_[region]) {
          moves_[region] = moves_in(region);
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

  /// The original can take minutes to compile, so it is waited for only if it decides.
  [[nodiscard]] bool could_win(const Estimate& plan) const {
    const Estimate hides_nothing{.microseconds = 0};
    const Estimate& known = compiled(best_.estimate) ? best_.estimate : hides_nothing;
    return !hides_more_work(plan, known) || !hides_more_work(plan, task_.original.get());
  }

  void receive() {
    Running done = std::move(running_.front());
    running_.pop_front();
    trials_.push_back({std::move(done.plan), done.estimate.get()});
    const Trial& trial = trials_.back();
    true_seconds_ += trial.estimate.compile_seconds;
    const double score = could_win(trial.estimate) ? score_of(trial.estimate) : HUGE_VAL;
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
      is_surprised_ = *trial.estimate.microseconds > kSurprise * done.modelled;
      best_move_ = done.move;
    }
    if (task_.progress) task_.progress(trials_.size(), best_.estimate);
  }

  Problem& problem_;
  Compiles& compiles_;
  const SearchTask& task_;
  Trial best_;
  std::optional<Move> best_move_;
  std::vector<std::optional<std::vector<Move>>> moves_;
  std::deque<Running> running_;
  std::vector<Trial> trials_;
  std::set<std::size_t> seen_;
  std::map<std::string, double> tried_;
  std::map<std::string, double> misses_;
  bool is_surprised_ = false;
  double modelled_seed_ = 0;
  double predicted_seconds_ = 0;
  double true_seconds_ = 0;
};

}  // namespace

std::vector<Trial> search(Problem& problem, Compiles& compiles, const SearchTask& task) {
  return Search(problem, compiles, task).run();
}

}  // namespace wavefold
