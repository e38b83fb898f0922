#include "padded/range.h"

#include <algorithm>

#include "stream/timing.h"

namespace wavefold {
namespace {

// The range gives up at most its first sixteenth.
constexpr Index kPartsOfRange = 16;

}  // namespace

bool LengthRange::holds_throughout(const std::function<bool(Index)>& holds_at) {
  Index least = longest_ + 1;
  while (least > shortest_ && holds_at(least - 1)) --least;
  if (least > std::max(shortest_, longest_ / kPartsOfRange)) return false;
  shortest_ = least;
  return true;
}

bool LengthRange::is_zero(const Length& length) {
  if (!covers(length)) return false;
  if (!length.varies()) return length.constant() == 0;
  return holds_throughout([&](Index value) { return length.at(value) == 0; });
}

bool LengthRange::never_falls(const Length& length) {
  if (!covers(length)) return false;
  if (!length.varies() || std::ranges::find(rising_, length) != rising_.end()) return true;
  const auto rises_at = [&](Index value) {
    return value == longest_ || length.at(value) <= length.at(value + 1);
  };
  if (!holds_throughout(rises_at)) return false;
  rising_.push_back(length);
  return true;
}

std::optional<Law> LengthRange::law_of(const Length& length) {
  if (!covers(length) || !length.varies()) return std::nullopt;
  const auto jump_below = [&](Index value) {
    while (value > shortest_ && length.at(value) == length.at(value - 1)) --value;
    return value;
  };
  const Index last = jump_below(longest_);
  const Index before = jump_below(last - 1);
  if (before <= shortest_) return std::nullopt;
  const Index divide = last - before;
  const Index multiply = length.at(last) - length.at(before);
  if (multiply < 1) return std::nullopt;
  const Index add = floor_mod(-last, divide);
  const Law law{{add, divide, multiply}, {length.at(last) - ((last + add) / divide * multiply)}};
  return is_zero(length - length_at(law, Length::of(symbol_, shortest_))) ? std::optional(law)
                                                                          : std::nullopt;
}

}  // namespace wavefold
