#include "htp/chips.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <numeric>
#include <regex>
#include <string>

#include "graph/graph.h"

namespace wavefold {
namespace {

// SoC numbers, architectures and VTCM sizes are those of ExecuTorch 1.6's QcomChipset. For a chip
// that ExecuTorch lacks, the architecture and the VTCM size are those that the compiler logs.
const std::vector<Chip>& chips() {
  static const std::vector<Chip> table = {
      {"QCM6490", 93, 68, 2, {}, {"QCS6490"}, kFp16},
      {"QCM6690", 78, 73, 2, {}, {}, kFp16},
      {"QCS8275", 82, 75, 8, {}, {"QCS8300"}},
      {"QCS8550", 66, 73, 8},
      {"QCS9100", 77, 73, 8, {}, {"QCS9075", "IQ-9075"}},
      {"SA7255", 67, 75, 8, {}, {"SA7255P"}},
      {"SA8255", 52, 73, 8, {}, {"SA8255P", "SA8650P", "SA8775P"}},
      {"SA8295", 39, 68, 8, {}, {"SA8295P"}},
      {"SA8540", 62, 68, 8, {}, {"SA8540P"}},
      {"SA8797", 72, 81, 16, {}, {"SA8797P"}},
      {"SAR2230P", 95, 81, 4, {}, {}, kFp16},
      {"SC8280X", 37, 68, 4, "Snapdragon 8cx Gen 3", {}, kFp16},
      {"SC8380XP", 60, 73, 8, "Snapdragon X Elite", {"Snapdragon X Plus", "SC8340XP"}},
      {"SC8440XP", 94, 81, 8},
      {"SC8480XP", 88, 81, 8, "Snapdragon X2 Elite"},
      {"SM7325", 35, 68, 2, "Snapdragon 778G", {}, kFp16},
      {"SM7635", 73, 73, 2, "Snapdragon 7s Gen 3", {}, kFp16},
      {"SM7675", 70, 73, 4, "Snapdragon 7+ Gen 3", {}, kFp16},
      {"SM7750", 86, 73, 4, "Snapdragon 7 Gen 4", {}, kFp16},
      {"SM8325", 34, 68, 4, {}, {}, kFp16},
      {"SM8350", 30, 68, 4, "Snapdragon 888", {}, kFloatWhere},
      {"SM8450", 36, 69, 8, "Snapdragon 8 Gen 1"},
      {"SM8475", 42, 69, 8, "Snapdragon 8+ Gen 1"},
      {"SM8550", 43, 73, 8, "Snapdragon 8 Gen 2"},
      {"SM8635", 68, 73, 4, "Snapdragon 8s Gen 3", {}, kFp16},
      {"SM8650", 57, 75, 8, "Snapdragon 8 Gen 3"},
      {"SM8735", 85, 73, 8, "Snapdragon 8s Gen 4", {}, kFp16},
      {"SM8750", 69, 79, 8, "Snapdragon 8 Elite"},
      {"SM8845", 97, 81, 8, "Snapdragon 8 Gen 5"},
      {"SM8850", 87, 81, 8, "Snapdragon 8 Elite Gen 5"},
      {"SM8950", 113, 85, 8},
      {"SM8975", 103, 85, 12},
      {"SSG2115P", 46, 73, 2, {}, {}, kFp16},
      {"SSG2125P", 58, 73, 2, {}, {}, kFp16},
      {"SW6100", 96, 81, 4, {}, {}, kFp16},
      {"SXR1230P", 45, 73, 2, {}, {}, kFp16},
      {"SXR2230P", 53, 69, 8},
      {"SXR2330P", 75, 79, 8},
  };
  return table;
}

constexpr std::int32_t kFirstMiddleArchitecture = 73;
constexpr std::int32_t kFirstNewerArchitecture = 79;

bool has_estimator(const Chip& chip) {
  return std::ranges::count(Shape{52, 62, 72, 77, 95}, chip.soc_model) > 0;
}

std::string comparable(std::string_view name) {
  std::string key;
  for (const char letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    if (letter == '+') key += "plus";
    if (std::isalnum(byte) != 0) key += static_cast<char>(std::tolower(byte));
  }
  for (const std::string_view brand : {"qualcomm", "snapdragon"}) {
    if (key.starts_with(brand)) key.erase(0, brand.size());
  }
  constexpr std::string_view kOfSamsung = "forgalaxy";
  if (key.ends_with(kOfSamsung)) key.erase(key.size() - kOfSamsung.size());
  return key;
}

const Chip* listed_as(std::string_view name) {
  const std::string key = comparable(name);
  const auto is_it = [&](std::string_view own) { return !own.empty() && comparable(own) == key; };
  const auto found = std::ranges::find_if(chips(), [&](const Chip& chip) {
    return is_it(chip.name) || is_it(chip.product) || std::ranges::any_of(chip.aliases, is_it);
  });
  return found == chips().end() ? nullptr : &*found;
}

/// A part number keeps the form that it was given in, so that reports name the user's own chip.
/// A suffix, as in SM8750-AC, SM8750P or AI Hub's qcs8550-proxy, leaves the NPU the same.
std::optional<Chip> by_name(const std::string& name) {
  static const std::regex part_number(
      R"(\s*(?:qualcomm[-\s]*)?(([a-z]{2,3}-?\d{4}(?:xp?)?)p?(?:-[a-z]+)?)\s*)", std::regex::icase);
  constexpr std::size_t kLongest = 32;
  std::smatch match;
  const bool is_part_number = name.size() <= kLongest && std::regex_match(name, match, part_number);
  const Chip* listed = listed_as(name);
  if (listed == nullptr && is_part_number) listed = listed_as(match.str(2));
  if (listed == nullptr) return std::nullopt;
  Chip chip = *listed;
  if (is_part_number && comparable(name) != comparable(chip.name)) {
    chip.name = match.str(1);
    for (char& letter : chip.name) letter = static_cast<char>(std::toupper(letter));
  }
  return chip;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

std::size_t distance(const Chip& chip, std::string_view key) {
  std::size_t least = edit_distance(key, comparable(chip.name));
  if (!chip.product.empty()) least = std::min(least, edit_distance(key, comparable(chip.product)));
  for (const std::string_view alias : chip.aliases)
    least = std::min(least, edit_distance(key, comparable(alias)));
  return least;
}

/// Parses a chip given as "114:v81:8MB". If the table lists that soc_model, the chip lacks the same
/// abilities as the listed one.
std::optional<Chip> by_numbers(const std::string& text) {
  static const std::regex numbers(
      R"(\s*(\d{1,4})\s*[:,\s]\s*v?(\d{2,3})\s*[:,\s]\s*([1-9]\d?)\s*(mb)?\s*)", std::regex::icase);
  constexpr std::size_t kLongest = 32;
  std::smatch match;
  if (text.size() > kLongest || !std::regex_match(text, match, numbers)) return std::nullopt;
  const std::int32_t number = std::stoi(match[1]);
  const auto listed = std::ranges::find(chips(), number, &Chip::soc_model);
  return Chip{.name = std::to_string(number) + ":v" + match.str(2) + ":" + match.str(3) + "MB",
              .soc_model = number,
              .architecture = std::stoi(match[2]),
              .vtcm_mb = std::stoi(match[3]),
              .lacking = listed == chips().end() ? std::uint8_t{} : listed->lacking};
}

Target stand_in(const Chip& chip, std::string_view name) {
  Target target = target_of(find_chip(name));
  target.vtcm_mb = std::min(target.vtcm_mb, chip.vtcm_mb);
  return target;
}

}  // namespace

std::int64_t tile_width(const std::optional<Quantization>& grid, Precision precision) {
  if (grid) return tile_width(element_bytes(grid->stored));
  return tile_width(precision == Precision::W8A8 ? 1 : 2);
}

std::span<const Chip> all_chips() { return chips(); }

Chip find_chip(std::string_view name) {
  if (auto raw = by_numbers(std::string(name))) return *raw;
  if (auto named = by_name(std::string(name))) return *named;
  const std::string key = comparable(name);
  const Chip& nearest =
      *std::ranges::min_element(chips(), {}, [&](const Chip& chip) { return distance(chip, key); });

  std::string message = "unknown SoC '" + std::string(name) + "'; ";
  if (distance(nearest, key) <= 2) {
    message += "did you mean " + std::string(nearest.name);
    if (!nearest.product.empty()) message += " (" + std::string(nearest.product) + ")";
    message += "? ";
  }
  message += "choose from";
  for (const Chip& chip : chips()) message += " " + std::string(chip.name);
  throw InputError(message + ", or give its soc_model, architecture and VTCM as 114:v81:8MB");
}

Precision precision_on(const Chip& chip, Precision wanted) {
  return wanted == Precision::Float16 && chip.lacks(kFp16) ? Precision::W8A16 : wanted;
}

Target target_of(const Chip& chip) {
  return {.soc = std::string(chip.name), .soc_model = chip.soc_model, .vtcm_mb = chip.vtcm_mb};
}

Target estimator_for(const Chip& chip) {
  if (has_estimator(chip)) {
    // Prices and calibrations are keyed by the name in the table, not by the name that the user
    // gave.
    Target target = target_of(chip);
    target.soc = std::ranges::find(chips(), chip.soc_model, &Chip::soc_model)->name;
    return target;
  }
  if (chip.architecture < kFirstMiddleArchitecture) return stand_in(chip, "SA8540");
  return stand_in(chip, chip.architecture < kFirstNewerArchitecture ? "SA8255" : "SA8797");
}

std::optional<Target> second_estimator_for(const Chip& chip) {
  if (has_estimator(chip)) return std::nullopt;
  return stand_in(chip, estimator_for(chip).soc == "SA8255" ? "SA8797" : "SA8255");
}

Chip strictest_chip(const std::vector<std::string>& socs) {
  if (socs.empty()) throw InputError("no chip is named; give one, such as SM8650");
  return find_chip(std::ranges::max(
      socs, {}, [](const std::string& soc) { return std::popcount(find_chip(soc).lacking); }));
}

}  // namespace wavefold
