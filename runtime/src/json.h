// A parsed JSON document. The library parses with nlohmann-json, and the Python module with
// Python's own parser, so that a wheel builds with nothing but a compiler.
#pragma once

#include "wavefold/runtime.h"

namespace wavefold::runtime {

struct Json {
  enum class Kind : std::uint8_t { kNull, kNumber, kText, kList, kObject, kOther };
  /// Anything deeper is kOther, so that no file can overflow the stack.
  static constexpr int kDeepest = 16;

  Kind kind = Kind::kOther;
  double number = 0;
  std::string text;
  std::string key;  ///< Its name in the object that holds it.
  std::vector<Json> items;
};

/// Nothing, if `text` is not JSON.
std::optional<Json> parse_json(std::string_view text);

}  // namespace wavefold::runtime
