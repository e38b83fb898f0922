// Expressions of a length, against plain arithmetic at each length.
#include "lengths/length.h"

#include <gmock/gmock.h>

#include <random>

namespace wavefold {
namespace {

using testing::ElementsAre;

const Length kTime = Length::of(0, 1);

struct Twin {
  Length length;
  std::function<Index(Index)> plain;
};

Twin random_twin(std::mt19937& dice, int depth) {
  const auto number = static_cast<Index>(dice() % 400) - 100;
  if (depth == 0) {
    if (dice() % 3 == 0) return {number, [number](Index) { return number; }};
    return {kTime, [](Index t) { return t; }};
  }
  const Twin a = random_twin(dice, depth - 1);
  const Twin b = random_twin(dice, depth - 1);
  const auto k = static_cast<Index>(dice() % 5) + 1;
  const auto both = [&](auto operation) {
    return Twin{operation(a.length, b.length),
                [=](Index t) { return operation(a.plain(t), b.plain(t)); }};
  };
  switch (dice() % 7) {
    case 0:
      return both([](const auto& x, const auto& y) { return x - y; });
    case 1:
      return both([k](const auto& x, const auto& y) { return (x * k) + y; });
    case 2:
      return both([k](const auto& x, const auto&) { return floor_div(x, k); });
    case 3:
      return both([k](const auto& x, const auto& y) { return floor_mod(x, k) * y; });
    case 4:
      return {truncated_div(a.length, k), [=](Index t) { return a.plain(t) / k; }};
    case 5:
      return {larger(a.length, b.length),
              [=](Index t) { return std::max(a.plain(t), b.plain(t)); }};
    default:
      return {smaller(a.length, b.length),
              [=](Index t) { return std::min(a.plain(t), b.plain(t)); }};
  }
}

TEST(Length, RandomExpressionsEqualPlainArithmetic) {
  std::mt19937 dice(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  for (int round = 0; round < 200; ++round) {
    const auto [length, plain] = random_twin(dice, 3);
    ASSERT_TRUE(length.is_known()) << round;
    for (Index t = 1; t < 900'000'000; t += t < 600 ? 1 : t / 2)
      ASSERT_EQ(length.at(t), plain(t)) << round << " at " << t;
  }
}

TEST(Length, TwoSpellingsOfOneFunctionAreEqual) {
  EXPECT_TRUE((ceil_div(kTime, 4) * 4) - kTime == floor_mod(-kTime, 4));
  EXPECT_TRUE(floor_div(floor_div(kTime, 8), 40) == floor_div(kTime, 320));
  EXPECT_EQ((floor_div(kTime * 6, 3) - (kTime * 2)).constant(), 0);
  EXPECT_FALSE(floor_div(kTime, 2) * 2 == kTime);
}

TEST(Length, AFarThresholdIsNotLost) {
  const Length dropped = kTime - smaller(kTime, 30'000'000);
  EXPECT_TRUE(dropped.varies());
  EXPECT_THAT(dropped.thresholds(), ElementsAre(30'000'001));
  EXPECT_EQ(dropped.first_positive(), 30'000'001);
}

TEST(Length, WhatHasNoNormalFormIsUnknown) {
  EXPECT_FALSE((kTime * kTime).is_known());
  EXPECT_FALSE((kTime + Length::of(1, 1)).is_known());
  EXPECT_FALSE((kTime * kEndless * kEndless).is_known());
  EXPECT_FALSE(floor_div(kTime, 0).is_known());
  EXPECT_FALSE(Length::unknown() == Length::unknown());
}

}  // namespace
}  // namespace wavefold
