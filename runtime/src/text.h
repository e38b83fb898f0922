// Wording that messages share.
#pragma once

#include <string>

#include "wavefold/runtime.h"

namespace wavefold::runtime {

inline std::string in_quotes(const std::string& name) { return "'" + name + "'"; }

/// The first few names.
inline std::string listed(const Names& names) {
  constexpr std::size_t kMost = 5;
  std::string text;
  for (std::size_t i = 0; i < names.size() && i < kMost; ++i) {
    text += (i > 0 ? ", " : "") + in_quotes(names[i]);
  }
  if (names.size() > kMost) text += " and " + std::to_string(names.size() - kMost) + " more";
  return text;
}

inline std::string text_of(const Shape& shape) {
  std::string text;
  for (const Index size : shape) {
    text += (text.empty() ? "" : ", ") + (size < 0 ? "any" : std::to_string(size));
  }
  return "[" + text + "]";
}

}  // namespace wavefold::runtime
