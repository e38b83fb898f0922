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
