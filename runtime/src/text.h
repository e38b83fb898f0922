// Wording that messages share.
#pragma once

#include <string>

#include "wavefold/runtime.h"

namespace wavefold::runtime {

inline std::string in_quotes(std::string_view name) { return "'" + std::string(name) + "'"; }

inline std::filesystem::path from_utf8(std::string_view name) {
  return std::u8string(name.begin(), name.end());
}

/// The first few names.
inline std::string listed(const Names& names, std::size_t most = 5) {
  std::string text;
  for (std::size_t i = 0; i < names.size() && i < most; ++i) {
    text += (i > 0 ? ", " : "") + in_quotes(names[i]);
  }
  if (names.size() > most) text += " and " + std::to_string(names.size() - most) + " more";
  return text;
}

inline std::string text_of(std::span<const Index> shape) {
  std::string text;
  for (const Index size : shape) {
    text += (text.empty() ? "" : ", ") + (size < 0 ? "any" : std::to_string(size));
  }
  return "[" + text + "]";
}

}  // namespace wavefold::runtime
