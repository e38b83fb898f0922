// The search and its verdict, against estimators whose answers the tests choose.
#include <gmock/gmock.h>

#include <algorithm>

#include "sample_graph.h"

namespace wavefold {
namespace {

/// `answer` gets the number of the rewritten graph, in order of first sight, or 0 for the original.
class ScriptedEstimator : public Estimator {
 public:
  using Answer = std::function<Estimate(Index number, const Target& target)>;
  explicit ScriptedEstimator(Answer answer) : answer_(std::move(answer)) {}

  std::future<Estimate> estimate(std::shared_ptr<const Graph> graph, const Target& target,
                                 double /*limit*/) override {
    std::promise<Estimate> promise;
    promise.set_value(answer_(number_of(*graph), target));
    return promise.get_future();
  }

  Index number_of(const Graph& graph) {
    if (std::ranges::all_of(graph.nodes, [](const Node& node) { return node.origin >= 0; }))
      return 0;
    return numbers_.try_emplace(structure_of(graph), std::ssize(numbers_) + 1).first->second;
  }

  [[nodiscard]] const std::map<std::string, Index>& numbers() const { return numbers_; }

 private:
  Answer answer_;
  std::map<std::string, Index> numbers_;
};

struct Outcome {
  Result result;
  Index winner;
};

Outcome run(ScriptedEstimator::Answer answer, const Options& options = {}) {
  ScriptedEstimator estimator(std::move(answer));
  Result result = optimize(sample_graph(24), options, &estimator);
  const Index winner = estimator.number_of(*result.graph);
  return {std::move(result), winner};
}

/// Plan 3 is the fastest, then plan 2.
Estimate usual(Index number) {
  const std::map<Index, double> times = {{0, 1000}, {2, 200}, {3, 100}};
  return {.microseconds = times.contains(number) ? times.at(number) : 500};
}

TEST(Search, TheFastestPlanWins) {
  const auto [result, winner] = run([](Index number, const Target&) { return usual(number); });
  EXPECT_EQ(winner, 3);
  EXPECT_EQ(result.ranking->before.microseconds, 1000);
  EXPECT_EQ(result.ranking->after.microseconds, 100);
}

/// A chain so long that it is searched on one chunk.
Graph long_chain() {
  const Shape signal{1, 384, 28'000};
  const Shape kernel{384, 384, 7};
  Graph graph{.opset = 20};
  Builder builder(graph);
  TensorId x = builder.placeholder(ElementType::Float32, signal, std::nullopt);
  graph.inputs = {x};
  for (const float weight : {0.25F, 0.5F, 0.75F}) {
    const TensorId weights = builder.constant(
        float_weights(std::vector(element_count(kernel), weight), kernel), ElementType::Float32);
    x = builder.compute(
        {.op = "Conv", .inputs = {x, weights}, .attributes = {{"pads", Shape{3, 3}}}}, signal);
  }
  graph.outputs = {x};
  return graph;
}

TEST(Search, ASlightGainOnOneChunkDoesNotDisplaceAnEarlierPlan) {
  ScriptedEstimator estimator([](Index number, const Target&) {
    return Estimate{.microseconds = number == 0 ? 1e12 : 1e8 - (1e4 * static_cast<double>(number))};
  });
  std::vector<std::pair<double, std::string>> trials;
  Options options{.soc = "SA8255", .max_plans = 8};
  options.dump = [&](const std::string& pass, const std::string& text) {
    if (pass == "trial") trials.emplace_back(std::stod(text.substr(text.find(": ") + 2)), text);
  };
  const Result result = optimize(long_chain(), options, &estimator);
  const auto lowest = std::ranges::min_element(trials);
  const auto earliest = std::ranges::find_if(
      trials, [&](const auto& trial) { return trial.first < 1.01 * lowest->first; });
  ASSERT_NE(earliest, lowest);
  const std::string chosen = result.regions[0].plan[0] + "\n";
  EXPECT_THAT(earliest->second, testing::HasSubstr(chosen));
  EXPECT_THAT(lowest->second, testing::Not(testing::HasSubstr(chosen)));
}

TEST(Search, AGraphThatIsNoBaselineIsNeverCompiled) {
  const auto answer = [](Index number, const Target&) {
    EXPECT_NE(number, 0);
    return usual(number);
  };
  const auto [result, winner] = run(answer, {.compiler_use = CompilerUse::PlansOnly});
  EXPECT_EQ(winner, 3);
  EXPECT_TRUE(result.ranking->before.skipped);
  EXPECT_EQ(result.ranking->before.failure, "");
}

TEST(Search, TheEstimatorCanBeIgnored) {
  const auto answer = [](Index, const Target&) -> Estimate { throw std::logic_error("asked"); };
  EXPECT_FALSE(run(answer, {.compiler_use = CompilerUse::Nothing}).result.ranking);
}

TEST(Search, AModelThatNoPlanBeatsIsUnchanged) {
  const auto [result, winner] = run(
      [](Index number, const Target&) { return Estimate{.microseconds = number == 0 ? 10 : 11}; });
  EXPECT_EQ(winner, 0);
  EXPECT_FALSE(result.changed);
}

TEST(Search, APlanCannotWinByOpsWithoutACostOrOffTheChip) {
  for (const auto field : {&Estimate::ops_without_cost, &Estimate::ops_off_chip}) {
    const auto outcome = run([&](Index number, const Target&) {
      Estimate estimate = usual(number);
      estimate.*field = number == 3 ? 1 : 0;
      return estimate;
    });
    EXPECT_EQ(outcome.winner, 2);
  }
}

TEST(Search, SaysSoIfEveryFasterPlanAddsOpsWithoutACost) {
  const auto [result, winner] = run([](Index number, const Target&) {
    Estimate estimate = usual(number);
    estimate.ops_without_cost = number == 0 ? 0 : 1;
    return estimate;
  });
  EXPECT_EQ(winner, 0);
  ASSERT_EQ(result.rejected.size(), 1);
  EXPECT_THAT(result.rejected[0].reason, testing::HasSubstr("ops that the estimate leaves out"));
}

TEST(Search, DoesNotBuildOnAPlanThatCannotWin) {
  const auto plans_tried = [](const Estimate& third) {
    ScriptedEstimator estimator(
        [&](Index number, const Target&) { return number == 3 ? third : usual(number); });
    optimize(sample_graph(24), {.soc = "SA8255"}, &estimator);
    return estimator.numbers();
  };
  const auto past_a_slow_plan = plans_tried({.microseconds = 900});
  EXPECT_TRUE(plans_tried({.microseconds = 100, .ops_without_cost = 1}) == past_a_slow_plan);
  EXPECT_FALSE(plans_tried({.microseconds = 100}) == past_a_slow_plan);
}

TEST(Search, APlanThatTheRealChipRefusesCostsOnlyThatPlan) {
  const auto outcome = run([](Index number, const Target& target) {
    return number == 3 && target.soc == "SM8650" ? Estimate{.failure = "refused"} : usual(number);
  });
  EXPECT_EQ(outcome.winner, 2);
}

TEST(Search, AnOriginalThatTimesOutIsStillOptimized) {
  const auto [result, winner] = run([](Index number, const Target&) {
    return number == 0 ? Estimate{.failure = "late"} : usual(number);
  });
  EXPECT_EQ(winner, 3);
  EXPECT_EQ(result.ranking->before.failure, "late");
}

TEST(Search, TheOtherEstimatorBreaksANearTie) {
  const auto outcome = run([](Index number, const Target& target) {
    if (number != 2) return usual(number);
    return Estimate{.microseconds = target.soc == "SA8797" ? 50 : 100.5};
  });
  EXPECT_EQ(outcome.winner, 2);
}

TEST(Search, FastEffortAsksTheCompilerOnlyBrieflyAndKeepsAFasterOriginal) {
  const auto [result, winner] = run(
      [](Index number, const Target&) { return Estimate{.microseconds = number == 0 ? 10 : 11}; },
      {.effort = Effort::Fast});
  EXPECT_FALSE(result.changed);
  EXPECT_THAT(result.plans_compiled, testing::AllOf(testing::Ge(1), testing::Le(5)));
}

TEST(Search, APlanThatTheRealChipRefusesLosesEvenIfTheOriginalTimedOut) {
  const auto outcome = run([](Index number, const Target& target) {
    if (number == 0) return Estimate{.failure = "late", .gave_up = true};
    return number == 3 && target.soc == "SM8650" ? Estimate{.failure = "refused"} : usual(number);
  });
  EXPECT_EQ(outcome.winner, 2);
  EXPECT_EQ(outcome.result.rejected.at(0).check, "chip");
}

TEST(Search, APlanThatTheOtherEstimatorCallsFarSlowerLoses) {
  const auto outcome = run([](Index number, const Target& target) {
    if (target.soc == "SA8797") return Estimate{.microseconds = number == 0 ? 100 : 220};
    return Estimate{.microseconds = number == 0 ? 100 : 90};
  });
  EXPECT_EQ(outcome.winner, 0);
}

TEST(Search, ItSaysSoWhenEveryPlanFailsToCompile) {
  const auto [result, winner] = run([](Index number, const Target&) {
    return number == 0 ? usual(0) : Estimate{.failure = "crashed"};
  });
  EXPECT_EQ(winner, 0);
  EXPECT_EQ(result.rejected.at(0).reason, "crashed");
}

TEST(Search, ACompilerWithNoEstimatesLeavesTheChoiceToTheCostModel) {
  ScriptedEstimator estimator([](Index, const Target&) { return Estimate{}; });
  const Result result = optimize(sample_graph(2001), {}, &estimator);
  EXPECT_TRUE(result.changed);
  EXPECT_THAT(result.unconfirmed_because, testing::HasSubstr("no estimates"));
}

TEST(Accept, TheNextPlanWinsWhenTheBestIsRejected) {
  ScriptedEstimator estimator([](Index number, const Target&) { return usual(number); });
  const Accept accept = [&](const auto& graph, const auto&) -> std::optional<Objection> {
    if (estimator.number_of(*graph) != 3) return std::nullopt;
    return Objection{"emulator", "noisy"};
  };
  const Result result = optimize(sample_graph(24), {.accept = accept}, &estimator);
  EXPECT_EQ(estimator.number_of(*result.graph), 2);
  EXPECT_EQ(result.ranking->after.microseconds, 200);
  ASSERT_EQ(result.rejected.size(), 1);
  EXPECT_EQ(result.rejected[0].reason, "noisy");
}

TEST(Accept, OnlyTheStageAtFaultGoesBackToOneRow) {
  // It objects to any rewrite of the first layer but the ConvTranspose itself.
  const Accept accept = [](const auto& graph, const auto&) -> std::optional<Objection> {
    if (std::ranges::count(graph->nodes, "ConvTranspose", &Node::op) == 1) return std::nullopt;
    return Objection{"emulator", "noisy"};
  };
  const Result result = optimize(sample_graph(2001), {.accept = accept});
  const std::vector<StagePlan>& stages = result.regions.at(0).stages;
  ASSERT_GT(stages.size(), 1);
  EXPECT_EQ(stages[0].convs.at(0).method, Method::AsItWas);
  EXPECT_GT(stages[1].rows, 1);
  EXPECT_EQ(result.rejected.back().plan.size(), 1);
}

TEST(Accept, ASlowerPlanReplacesAnOriginalThatIsRejected) {
  ScriptedEstimator estimator(
      [](Index number, const Target&) { return Estimate{.microseconds = number == 0 ? 10 : 11}; });
  const Accept accept = [&](const auto& graph, const auto&) -> std::optional<Objection> {
    if (estimator.number_of(*graph) != 0) return std::nullopt;
    return Objection{"emulator", "garbage", true};
  };
  EXPECT_TRUE(optimize(sample_graph(24), {.accept = accept}, &estimator).changed);
}

}  // namespace
}  // namespace wavefold
