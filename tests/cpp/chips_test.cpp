#include "htp/chips.h"

#include <gmock/gmock.h>

namespace wavefold {
namespace {

TEST(Chips, AreFoundAsPeopleTypeThem) {
  EXPECT_EQ(find_chip("sm8650").name, "SM8650");
  EXPECT_EQ(find_chip("Snapdragon 8 Gen 3").name, "SM8650");
  EXPECT_EQ(find_chip("8gen1").name, "SM8450");
  EXPECT_EQ(find_chip("Snapdragon 8+ Gen 1").name, "SM8475");
}

TEST(Chips, KeepThePartNumberThatWasGiven) {
  EXPECT_EQ(target_of(find_chip("qcs6490")), (Target{"QCS6490", 93, 2}));
  EXPECT_EQ(target_of(find_chip("sm8750-ac")), (Target{"SM8750-AC", 69, 8}));
  EXPECT_EQ(target_of(find_chip("SM8750P")), (Target{"SM8750P", 69, 8}));
  EXPECT_EQ(target_of(find_chip("qcs8550-proxy")), (Target{"QCS8550-PROXY", 66, 8}));
  EXPECT_EQ(target_of(find_chip("sc8340xp")), (Target{"SC8340XP", 60, 8}));
  EXPECT_EQ(find_chip("qualcomm-snapdragon-8-elite-for-galaxy").name, "SM8750");
  EXPECT_EQ(estimator_for(find_chip("SA8797P")).soc, "SA8797");
}

TEST(Chips, HaveTheVtcmThatTheCompilerLogs) {
  const std::map<std::string, int> sizes{
      {"SM8735", 8}, {"SM7750", 4}, {"QCS8275", 8}, {"SA7255", 8}, {"SM8975", 12}};
  for (const auto& [name, size] : sizes) EXPECT_EQ(find_chip(name).vtcm_mb, size) << name;
}

TEST(Chips, ANearMissGetsASuggestion) {
  EXPECT_THAT([] { find_chip("SM865O"); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("did you mean SM8650")));
}

TEST(Chips, AStandInHasTheChipsOwnMemory) {
  EXPECT_EQ(estimator_for(find_chip("SM8750")), (Target{"SA8797", 72, 8}));
  EXPECT_EQ(estimator_for(find_chip("SM7675")), (Target{"SA8255", 52, 4}));
  EXPECT_EQ(second_estimator_for(find_chip("SM8650")), (Target{"SA8797", 72, 8}));
  EXPECT_EQ(second_estimator_for(find_chip("QCS9100")), std::nullopt);
}

}  // namespace
}  // namespace wavefold
