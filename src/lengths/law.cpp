#include "lengths/law.h"

namespace wavefold {

std::optional<Law> law_near(const Length& length, Index least, Index most) {
  if (length.symbol() == kNoSymbol) return std::nullopt;
  const auto jump_below = [&](Index value) {
    while (value > least && length.at(value) == length.at(value - 1)) --value;
    return value;
  };
  const Index last = jump_below(most);
  const Index before = jump_below(last - 1);
  if (before <= least) return std::nullopt;
  const Index divide = last - before;
  const Index multiply = length.at(last) - length.at(before);
  if (multiply < 1) return std::nullopt;
  const Index add = floor_mod(-last, divide);
  return Law{{add, divide, multiply}, {length.at(last) - ((last + add) / divide * multiply)}};
}

std::optional<Law> law_at_every_length(const Length& length, Index least) {
  const auto law = law_near(length, least, least + (4 * length.period()));
  return law && length == length_at(*law, Length::of(length.symbol(), least)) ? law : std::nullopt;
}

}  // namespace wavefold
