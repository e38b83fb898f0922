// Steps through a schematic's lines and fields. The text looks like Python; it is never evaluated.
#pragma once

#include <optional>
#include <string_view>

#include "graph/graph.h"

namespace wavefold {

class SchematicText {
 public:
  explicit SchematicText(std::string_view text) : rest_(text) {}

  /// Moves to the next line that opens a section, `name = {` or `name = [`, and gives its name.
  std::optional<std::string_view> next_section();

  /// Moves to the section's next line. False at its end; throws if the text ends first.
  bool next_line();

  /// Consumes `prefix` if it comes next on the line, after any blanks.
  bool take(std::string_view prefix);

  /// Steps to just past the line's next `marker`, if it has one.
  bool seek(std::string_view marker);

  /// Each of these three consumes and returns one field, or throws.
  std::uint64_t hex();
  Index number();
  std::string_view quoted(char quote);

  /// The number that follows `key` on this line.
  Index number_after(std::string_view key);

  [[nodiscard]] std::string_view rest_of_line() const { return line_; }
  [[noreturn]] void fail(std::string_view expected) const;

 private:
  bool advance();
  void skip_blanks();
  std::uint64_t integer(int base);

  std::string_view rest_;
  std::string_view line_;
  Index line_number_ = 0;
};

/// Each throws an InputError.
[[noreturn]] void fail_unknown_format(std::string_view detail);
[[noreturn]] void fail_truncated(std::string_view detail);

}  // namespace wavefold
