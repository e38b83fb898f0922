// A program written against the wavefold.h of 44e24c6. It fills each struct by position, so a field
// that is removed, moved or retyped stops it from compiling.
#include <gtest/gtest.h>

#include "wavefold/wavefold.h"

namespace wavefold {
namespace {

class FixedEstimator : public Estimator {
 public:
  std::future<Estimate> estimate(std::shared_ptr<const Graph> graph, const Target& /*target*/,
                                 double /*time_limit_seconds*/) override {
    std::promise<Estimate> promise;
    promise.set_value({"", graph->nodes.front().origin >= 0 ? 100.0 : 10.0, 0, 0, 64, 0.5});
    return promise.get_future();
  }
};

Graph one_conv() {
  const auto values = std::make_shared<std::vector<float>>(8 * 8 * 3, 0.5F);
  const Constant weights = [values] { return Bytes{values, std::as_bytes(std::span(*values))}; };
  const Attributes attributes = {{"pads", Shape{1, 1}}};
  return {17,
          {{"x", ElementType::Float32, Shape{1, 8, 999}, nullptr, std::nullopt},
           {"w", ElementType::Float32, Shape{8, 8, 3}, weights, std::nullopt},
           {"y", ElementType::Float32, Shape{1, 8, 999}, nullptr, std::nullopt}},
          {{"Conv", "", "conv", "layer", {0, 1, kNoTensor}, {2}, {}, attributes, -1}},
          {0},
          {2}};
}

TEST(Released, OptimizeTakesAndGivesWhatItDid) {
  FixedEstimator estimator;
  const Options options{"SA8255", Effort::Normal, Precision::Float16, false, 1, 2, nullptr};
  const Result result = optimize(one_conv(), options, &estimator);
  EXPECT_TRUE(result.changed);
  EXPECT_EQ(result.chip, (Target{"SA8255", 52, 8}));
  EXPECT_EQ(result.ranking->before.microseconds, 100);
  EXPECT_EQ(result.ranking->after.microseconds, 10);
  EXPECT_EQ(result.regions.at(0).layers, std::vector<std::string>{"layer"});
  EXPECT_EQ(result.candidates.at(0).plan, result.regions.at(0).plan);
  EXPECT_THROW(optimize(one_conv(), {"no such chip"}), InputError);
}

TEST(Released, TheRecordsKeepTheirFields) {
  const Target chip{"SM8650", 57, 8};
  const Comparison comparison{chip, {}, {}};
  const Result result{nullptr,
                      true,
                      chip,
                      chip,
                      2.0,
                      1.0,
                      comparison,
                      comparison,
                      comparison,
                      3,
                      {{{"layer"}, 4, true, {"words"}}},
                      {{"layer", "reason"}},
                      {{"x", "y", 2, 2, 1, 5, 6, 7, "because"}},
                      {{"x", {0, 2, 1}}},
                      {{nullptr, {"words"}, 8.0, 9.0}}};
  EXPECT_EQ(result.plans_compiled, 3);
  EXPECT_EQ(result.regions[0].macs, 4);
  EXPECT_EQ(result.refusals[0].reason, "reason");
  EXPECT_EQ(result.windows[0].right_context, 7);
  EXPECT_EQ(result.candidates[0].second_opinion_microseconds, 9);
  EXPECT_EQ((Quantization{ElementType::Int8, {0.5F}, {1}, 3, ""}).axis, 3);
}

}  // namespace
}  // namespace wavefold
