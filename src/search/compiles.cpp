#include "search/compiles.h"

#include "graph/ops.h"
#include "graph/quantization.h"
#include "htp/chips.h"
#include "htp/cost_model.h"
#include "search/precision.h"

namespace wavefold {
namespace {

// Under a time limit, one compile must leave time for a plan's checks.
constexpr double kMostOfTimeLimit = 0.4;
// A plan with more nodes than this gets more compile time in proportion. A plan of 9,800 nodes
// takes up to 180 s.
constexpr double kNodesWithinLimit = 3000;

}  // namespace

double score_of(const Estimate& estimate) {
  constexpr double kChargePerOpWithoutCost = 0.01;
  if (!compiled(estimate) || !estimate.microseconds) return HUGE_VAL;
  const auto unpriced = static_cast<double>(estimate.ops_without_cost);
  return *estimate.microseconds * (1 + (kChargePerOpWithoutCost * unpriced)) *
         (1 + static_cast<double>(estimate.ops_off_chip));
}

bool hides_more_work(const Estimate& plan, const Estimate& other) {
  return has_time(other) &&
         (plan.ops_without_cost > other.ops_without_cost || plan.ops_off_chip > other.ops_off_chip);
}

bool beats(const Estimate& plan, const Estimate& original) {
  if (!has_time(plan)) return false;
  if (!has_time(original) || plan.ops_off_chip < original.ops_off_chip) return true;
  return *plan.microseconds < *original.microseconds && !hides_more_work(plan, original);
}

std::size_t fingerprint_of(const Graph& graph) {
  return std::hash<std::string>()(structure_of(graph));
}

Compiles::Compiles(Estimator* estimator, const Options& options, std::shared_ptr<const Graph> graph)
    : given(std::move(graph)),
      precision(planned_precision(*given, options)),
      chip(target_of(find_chip(options.soc))),
      ranks(estimator_for(find_chip(options.soc))),
      second(options.effort == Effort::Fast ? std::nullopt
                                            : second_estimator_for(find_chip(options.soc))),
      estimator_(options.compiler_use == CompilerUse::Nothing ? nullptr : estimator),
      most_seconds_(kMostOfTimeLimit * Deadline(options).seconds_left()),
      seconds_each_(std::min(budget_for(options.effort, 0).seconds_each, most_seconds_)),
      given_fingerprint_(fingerprint_of(*given)),
      skips_given_(has_compiler() && options.compiler_use == CompilerUse::PlansOnly) {
  // An original that is unlikely to compile in time gets a short limit, so as not to delay the
  // plans.
  const bool is_hopeless =
      has_compiler() && predicted_seconds(*given) > budget_for(options.effort, 0).seconds_each;
  if (is_hopeless)
    seconds_for_given_ = std::min(seconds_each_, budget_for(Effort::Fast, 0).seconds_each);
  start(given);
}

Compiles::Pending Compiles::start(std::shared_ptr<const Graph> built, const Target& target) {
  const std::size_t fingerprint = fingerprint_of(*built);
  Pending& pending = started_[{target.soc, fingerprint}];
  if (pending.valid()) return pending;
  if (skips_given_ && fingerprint == given_fingerprint_) {
    pending = std::async(std::launch::deferred, [] { return Estimate{.skipped = true}; });
  } else if (!has_compiler()) {
    const Estimate modelled{.microseconds = modelled_total(*built, ranks, precision)};
    pending = std::async(std::launch::deferred, [modelled] { return Estimate(modelled); });
  } else {
    const double size = std::max(static_cast<double>(built->nodes.size()) / kNodesWithinLimit, 1.0);
    const double limit = fingerprint == given_fingerprint_
                             ? seconds_for_given_
                             : std::min(size * seconds_each_, most_seconds_);
    // The compiler should see the graph as it will run: quantized, if it will be.
    if (precision != Precision::Float16)
      built = std::make_shared<const Graph>(with_placeholder_quantization(*built, precision));
    pending = estimator_->estimate(std::move(built), target, limit);
  }
  return pending;
}

double Compiles::predicted_seconds(const Graph& graph) const {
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
  const Target steady{.soc = "SA8255", .vtcm_mb = ranks.vtcm_mb};
  return kPerCompile + (kPerWeight * std::max(weights - kFreeWeights, 0.0)) +
         (kPerNode * static_cast<double>(graph.nodes.size())) +
         (kPerModelledMicrosecond * modelled_total(graph, steady, precision));
}

Estimate Compiles::given_on(const Target& target) {
  const Estimate ranked = start(given).get();
  if (ranked.gave_up) return {.failure = ranked.failure, .gave_up = true};
  return start(given, target).get();
}

Estimate Compiles::result_on(std::shared_ptr<const Graph> built, const Target& target) {
  return fingerprint_of(*built) == given_fingerprint_ ? given_on(target)
                                                      : start(std::move(built), target).get();
}

}  // namespace wavefold
