#include "htp/chips.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>
#include <string>

#include "graph/graph.h"

namespace wavefold {
namespace {

// Numbers, architectures and VTCM sizes are those of ExecuTorch 1.6's QcomChipset.
constexpr auto kChips = std::to_array<Chip>({
    {"QCM6490", 93, 68, 2},
    {"QCS9100", 77, 73, 8},
    {"SA8255", 52, 73, 8},
    {"SA8295", 39, 68, 8},
    {"SA8540", 62, 68, 8},
    {"SA8797", 72, 81, 16},
    {"SAR2230P", 95, 81, 4},
    {"SC8380XP", 60, 73, 8, "Snapdragon X Elite"},
    {"SC8480XP", 88, 81, 8, "Snapdragon X2 Elite"},
    {"SM7675", 70, 73, 4, "Snapdragon 7+ Gen 3"},
    {"SM8350", 30, 68, 4, "Snapdragon 888"},
    {"SM8450", 36, 69, 8, "Snapdragon 8 Gen 1"},
    {"SM8475", 42, 69, 8, "Snapdragon 8+ Gen 1"},
    {"SM8550", 43, 73, 8, "Snapdragon 8 Gen 2"},
    {"SM8635", 68, 73, 4, "Snapdragon 8s Gen 3"},
    {"SM8650", 57, 75, 8, "Snapdragon 8 Gen 3"},
    {"SM8750", 69, 79, 8, "Snapdragon 8 Elite"},
    {"SM8845", 97, 81, 8, "Snapdragon 8 Gen 5"},
    {"SM8850", 87, 81, 8, "Snapdragon 8 Elite Gen 5"},
    {"SSG2115P", 46, 73, 2},
    {"SSG2125P", 58, 73, 2},
    {"SW6100", 96, 81, 4},
    {"SXR1230P", 45, 73, 2},
    {"SXR2230P", 53, 69, 8},
    {"SXR2330P", 75, 79, 8},
});

constexpr std::int32_t kFirstNewerArchitecture = 79;

bool has_estimator(const Chip& chip) {
  return chip.name == "SA8255" || chip.name == "QCS9100" || chip.name == "SA8797";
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
  return key;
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
  const std::size_t to_name = edit_distance(key, comparable(chip.name));
  if (chip.product.empty()) return to_name;
  return std::min(to_name, edit_distance(key, comparable(chip.product)));
}

Target stand_in(const Chip& chip, bool newer) {
  Target target = target_of(find_chip(newer ? "SA8797" : "SA8255"));
  target.vtcm_mb = std::min(target.vtcm_mb, chip.vtcm_mb);
  return target;
}

}  // namespace

std::int64_t tile_width(const std::optional<Quantization>& grid, Precision precision) {
  if (grid) return tile_width(element_bytes(grid->stored));
  return tile_width(precision == Precision::W8A8 ? 1 : 2);
}

std::span<const Chip> all_chips() { return kChips; }

const Chip& find_chip(std::string_view name) {
  const std::string key = comparable(name);
  const Chip& nearest =
      *std::ranges::min_element(kChips, {}, [&](const Chip& chip) { return distance(chip, key); });
  if (distance(nearest, key) == 0) return nearest;

  std::string message = "unknown SoC '" + std::string(name) + "'; ";
  if (distance(nearest, key) <= 2) {
    message += "did you mean " + std::string(nearest.name);
    if (!nearest.product.empty()) message += " (" + std::string(nearest.product) + ")";
    message += "? ";
  }
  message += "choose from";
  for (const Chip& chip : kChips) message += " " + std::string(chip.name);
  throw InputError(message);
}

Target target_of(const Chip& chip) {
  return {.soc = std::string(chip.name), .soc_model = chip.soc_model, .vtcm_mb = chip.vtcm_mb};
}

Target estimator_for(const Chip& chip) {
  if (has_estimator(chip)) return target_of(chip);
  return stand_in(chip, chip.architecture >= kFirstNewerArchitecture);
}

std::optional<Target> second_estimator_for(const Chip& chip) {
  if (has_estimator(chip)) return std::nullopt;
  return stand_in(chip, chip.architecture < kFirstNewerArchitecture);
}

}  // namespace wavefold
