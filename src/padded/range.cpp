#include "padded/range.h"

#include <algorithm>

#include "lengths/law.h"

namespace wavefold {
namespace {

// At most the first sixteenth of the range may be dropped.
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
  const auto law = covers(length) ? law_near(length, shortest_, longest_) : std::nullopt;
  return law && is_zero(length - length_at(*law, Length::of(symbol_, shortest_))) ? law
                                                                                  : std::nullopt;
}

}  // namespace wavefold
