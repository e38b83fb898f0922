#include "htp/schematic_text.h"

#include <algorithm>
#include <charconv>

namespace wavefold {
namespace {

/// Far above any size or byte count of one op, and low enough that sums of them cannot overflow.
constexpr std::uint64_t kMaxNumber = std::uint64_t{1} << 36U;

constexpr std::string_view kNameLetters = "abcdefghijklmnopqrstuvwxyz0123456789_";

}  // namespace

void fail_truncated(std::string_view detail) {
  throw InputError("the compiler's schematic is truncated: " + std::string(detail) +
                   "; check that the disk is not full, and run again");
}

void fail_unknown_format(std::string_view detail) {
  throw InputError("the compiler's schematic is in an unknown format: " + std::string(detail) +
                   "; use the onnxruntime-qnn version that wavefold installs");
}

void SchematicText::fail(std::string_view expected) const {
  if (rest_.empty()) fail_truncated("it ends in mid-line");
  fail_unknown_format("expected " + std::string(expected) + " on line " +
                      std::to_string(line_number_));
}

bool SchematicText::advance() {
  if (rest_.empty()) return false;
  const std::size_t end = std::min(rest_.find('\n'), rest_.size());
  line_ = rest_.substr(0, end);
  rest_.remove_prefix(std::min(end + 1, rest_.size()));
  ++line_number_;
  return true;
}

std::optional<std::string_view> SchematicText::next_section() {
  while (advance()) {
    const std::string_view name = line_.substr(0, line_.find_first_not_of(kNameLetters));
    line_.remove_prefix(name.size());
    if (!name.empty() && take("=") && (take("{") || take("[")) && !take("}") && !take("]")) {
      return name;
    }
  }
  return std::nullopt;
}

bool SchematicText::next_line() {
  if (!advance()) fail_truncated("it ends in mid-section, on line " + std::to_string(line_number_));
  return !line_.starts_with('}') && !line_.starts_with(']');
}

void SchematicText::skip_blanks() {
  while (!line_.empty() && (line_.front() == ' ' || line_.front() == '\t')) line_.remove_prefix(1);
}

bool SchematicText::take(std::string_view prefix) {
  skip_blanks();
  if (!line_.starts_with(prefix)) return false;
  line_.remove_prefix(prefix.size());
  return true;
}

bool SchematicText::seek(std::string_view marker) {
  const std::size_t at = line_.find(marker);
  if (at == std::string_view::npos) return false;
  line_.remove_prefix(at + marker.size());
  return true;
}

std::uint64_t SchematicText::integer(int base) {
  skip_blanks();
  std::uint64_t value = 0;
  const char* begin = line_.data();  // NOLINT(bugprone-suspicious-stringview-data-usage)
  const auto [end, error] = std::from_chars(begin, begin + line_.size(), value, base);
  if (error != std::errc()) fail("a number");
  line_.remove_prefix(end - begin);
  return value;
}

std::uint64_t SchematicText::hex() { return integer(16); }

Index SchematicText::number() {
  const std::uint64_t value = integer(10);
  if (value > kMaxNumber) fail("a smaller number");
  return static_cast<Index>(value);
}

Index SchematicText::number_after(std::string_view key) {
  if (!seek(key) || !seek(":")) fail(key);
  return number();
}

std::string_view SchematicText::quoted(char quote) {
  if (!seek({&quote, 1})) fail("a quoted name");
  const std::string_view value = line_.substr(0, line_.find(quote));
  const auto printable = [](char letter) { return letter >= ' ' && letter <= '~'; };
  if (!seek({&quote, 1}) || !std::ranges::all_of(value, printable)) fail("a quoted name");
  return value;
}

}  // namespace wavefold
