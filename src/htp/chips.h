// The chips that wavefold plans for, and which of the compiler's estimators is used for each.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "wavefold/wavefold.h"

namespace wavefold {

/// Features that the compiler does not support on every chip.
enum Ability : std::uint8_t { kFp16 = 1, kFloatWhere = 2 };

struct Chip {
  std::string name;
  std::int32_t soc_model;
  std::int32_t architecture;  ///< 75 for Hexagon v75.
  std::int32_t vtcm_mb;
  std::string_view product = {};               ///< The marketing name.
  std::vector<std::string_view> aliases = {};  ///< Other chips and products with the same NPU.
  std::uint8_t lacking = 0;

  [[nodiscard]] bool lacks(Ability ability) const { return (lacking & ability) != 0; }
};

/// The chip that lacks the most abilities, among those that one result must run on. The first wins
/// a tie.
Chip strictest_chip(const std::vector<std::string>& socs);

/// The height and the depth of a tile, in elements.
inline constexpr std::int64_t kTileHeight = 8;
inline constexpr std::int64_t kTileDepth = 32;

constexpr std::int64_t tile_width(std::int64_t element_bytes) { return element_bytes == 1 ? 8 : 4; }

/// The width of a tile for activations on `grid`, or for float activations that will run in
/// `precision`.
std::int64_t tile_width(const std::optional<Quantization>& grid, Precision precision);

std::span<const Chip> all_chips();

/// Finds a chip by SoC or product name, ignoring case and punctuation. The result is named by the
/// part number that was given, so compare chips by their `soc_model`. A chip that is not listed is
/// given by its soc_model, architecture and VTCM, as "114:v81:8MB". Throws InputError, with a
/// suggestion, for an unknown name.
Chip find_chip(std::string_view name);

/// The wanted precision, except that fp16 becomes w8a16 on a chip with no fp16.
Precision precision_on(const Chip& chip, Precision wanted);

Target target_of(const Chip& chip);

/// The chip itself if the compiler estimates time for it. Otherwise a stand-in chip, with no more
/// VTCM than this chip has.
Target estimator_for(const Chip& chip);

/// A second stand-in, other than the one from `estimator_for`. None for a chip that has its own
/// estimator.
std::optional<Target> second_estimator_for(const Chip& chip);

}  // namespace wavefold
