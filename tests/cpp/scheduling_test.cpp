// How the search uses a machine and its time, on a simulated clock.
#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "sample_graph.h"
#include "search/compiles.h"

namespace wavefold {
namespace {

bool is_as_given(const Graph& graph) {
  return std::ranges::all_of(graph.nodes, [](const Node& node) { return node.origin >= 0; });
}

/// Each compile takes one second of the first worker that is free. Time passes only in a wait.
class SimulatedMachine : public Estimator {
 public:
  explicit SimulatedMachine(std::int32_t jobs) : free_at_(jobs) {}

  std::future<Estimate> estimate(std::shared_ptr<const Graph> graph, const Target& /*target*/,
                                 double /*limit*/) override {
    double& end = *std::ranges::min_element(free_at_);
    end = std::max(end, now) + 1;
    // Any time will do that depends on the graph alone.
    const auto own = static_cast<double>(500 + (structure_of(*graph).size() * 7919 % 400));
    const Estimate answer{.microseconds = is_as_given(*graph) ? 10'000 : own};
    return std::async(std::launch::deferred, [this, end, answer] {
      now = std::max(now, end);
      return Estimate(answer);
    });
  }

  double now = 0;

 private:
  std::vector<double> free_at_;
};

/// Convolutions of different widths, with an op between each two that ends a region.
Graph many_regions(Index count) {
  constexpr Index kLength = 64;
  Graph graph{.opset = 20};
  Builder builder(graph);
  TensorId x = builder.placeholder(ElementType::Float32, {1, 8, kLength}, std::nullopt);
  graph.inputs = {x};
  for (Index channels = 8; channels < 8 + count; ++channels) {
    const Shape kernel{channels + 1, channels, 3};
    const TensorId weights = builder.constant(
        float_weights(std::vector(element_count(kernel), 0.25F), kernel), ElementType::Float32);
    const Shape shape{1, channels + 1, kLength};
    builder.set_layer("layer" + std::to_string(channels));
    x = builder.compute(
        {.op = "Conv", .inputs = {x, weights}, .attributes = {{"pads", Shape{1, 1}}}}, shape);
    x = builder.compute({.op = "Hardmax", .inputs = {x}}, shape);
  }
  graph.outputs = {x};
  return graph;
}

std::pair<std::string, double> model_and_seconds(const Graph& graph, std::int32_t jobs) {
  SimulatedMachine machine(jobs);
  // A thorough search is patient enough to use all its plans.
  const Options options{.soc = "SA8255", .effort = Effort::Thorough, .max_plans = 40, .jobs = jobs};
  const Result result = optimize(graph, options, &machine);
  return {structure_of(*result.graph), machine.now};
}

TEST(Jobs, MoreAreFasterAndGiveTheSameModel) {
  for (const Graph& graph : {sample_graph(24), many_regions(6)}) {
    const auto [on_two, seconds_on_two] = model_and_seconds(graph, 2);
    const auto [on_eight, seconds_on_eight] = model_and_seconds(graph, 8);
    EXPECT_TRUE(on_eight == on_two);
    EXPECT_TRUE(model_and_seconds(graph, 1).first == on_two);
    EXPECT_LT(seconds_on_eight, seconds_on_two / 2);
  }
}

TEST(Jobs, EveryKindOfRegionIsTried) {
  SimulatedMachine machine(2);
  const Result result = optimize(many_regions(70), {.effort = Effort::Fast}, &machine);
  EXPECT_EQ(std::ranges::count(result.regions, true, &RegionReport::rewritten), 70);
}

/// A check takes four seconds.
class TimedSearch {
 public:
  Result run(Options options) {
    options.accept = [&](const auto& graph, const auto&) {
      machine.now += 4;
      checked_at[structure_of(*graph)] = machine.now;
      return std::nullopt;
    };
    return optimize(sample_graph(24), options, &machine);
  }

  SimulatedMachine machine{2};
  std::map<std::string, double> checked_at;
};

class LimitRecorder : public Estimator {
 public:
  std::future<Estimate> estimate(std::shared_ptr<const Graph> /*graph*/, const Target& /*target*/,
                                 double limit) override {
    latest = limit;
    return std::async(std::launch::deferred, [] { return Estimate(); });
  }

  double latest = 0;
};

double limit_for_plan_of(Index nodes, const Options& options) {
  const Shape shape{1, 8, 64};
  Graph plan{.opset = 20};
  Builder builder(plan);
  TensorId x = builder.placeholder(ElementType::Float32, shape, std::nullopt);
  plan.inputs = {x};
  for (Index i = 0; i < nodes; ++i) x = builder.compute({.op = "Tanh", .inputs = {x}}, shape);
  plan.outputs = {x};
  LimitRecorder recorder;
  Compiles compiles(&recorder, options, std::make_shared<const Graph>(many_regions(1)));
  compiles.start(std::make_shared<const Graph>(std::move(plan)));
  return recorder.latest;
}

TEST(TimeLimit, APlanOfManyNodesGetsLongerToCompileWithinIt) {
  Options options;
  EXPECT_DOUBLE_EQ(limit_for_plan_of(10, options), 200);
  EXPECT_DOUBLE_EQ(limit_for_plan_of(9000, options), 600);
  options.seconds_left = [] { return 1000.0; };
  EXPECT_DOUBLE_EQ(limit_for_plan_of(9000, options), 400);
}

TEST(TimeLimit, GivesAPlanThatPassedInTime) {
  for (const double limit : {12, 16, 24}) {
    TimedSearch search;
    const Result result = search.run({.seconds_left = [&] { return limit - search.machine.now; }});
    EXPECT_TRUE(result.changed && result.was_cut_short) << limit;
    EXPECT_LT(search.checked_at.at(structure_of(*result.graph)), limit);
  }
}

TEST(TimeLimit, ACheckThatEndsTooLateDoesNotCount) {
  TimedSearch search;
  const Result result = search.run({.seconds_left = [&] { return 6 - search.machine.now; }});
  EXPECT_FALSE(result.changed);
  EXPECT_TRUE(result.was_cut_short);
}

TEST(TimeLimit, OneThatIsNotReachedChangesNothing) {
  const Result limited = TimedSearch().run({.seconds_left = [] { return 1e6; }});
  EXPECT_FALSE(limited.was_cut_short);
  EXPECT_TRUE(structure_of(*limited.graph) == structure_of(*TimedSearch().run({}).graph));
}

TEST(Stop, EndsTheSearchAndChecksItsBestPlan) {
  TimedSearch search;
  const Result result = search.run({.wants_to_stop = [&] { return search.machine.now > 3; }});
  EXPECT_TRUE(result.changed && result.was_cut_short);
  EXPECT_TRUE(search.checked_at.contains(structure_of(*result.graph)));
  EXPECT_LT(result.plans_compiled, 12);
}

}  // namespace
}  // namespace wavefold
