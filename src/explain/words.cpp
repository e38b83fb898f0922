#include "explain/words.h"

#include <cmath>

namespace wavefold::words {

std::string number(Index value) {
  std::string text = std::to_string(value);
  const Index first_digit = value < 0 ? 1 : 0;
  for (Index at = std::ssize(text) - 3; at > first_digit; at -= 3) text.insert(at, ",");
  return text;
}

std::string counted(Index count, std::string_view noun) {
  return number(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

std::string percent(double share) {
  return share > 0 && share < 0.005 ? "under 1%" : number(std::llrint(100 * share)) + "%";
}

std::string bytes(Index count) {
  if (count < 1'000'000) return number(ceil_div(count, 1000)) + " kB";
  const Index tenths = (count + 50'000) / 100'000;
  return number(tenths / 10) + "." + std::to_string(tenths % 10) + " MB";
}

std::string piece_shape(const Dims& dims) {
  const std::string batch = dims[0] > 1 ? number(dims[0]) + " x " : "";
  return batch + number(dims[1]) + " x " + number(dims[2]) + " x " + number(dims[3]);
}

std::string listed(const std::vector<std::string>& items) {
  std::string text;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) text += i + 1 == items.size() ? " and " : ", ";
    text += items[i];
  }
  return text;
}

}  // namespace wavefold::words
