// The chips that wavefold plans for, and which of the compiler's estimators speaks for each.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "wavefold/wavefold.h"

namespace wavefold {

/// What some chips cannot compile.
enum Ability : std::uint8_t { kFp16 = 1, kFloatWhere = 2 };

struct Chip {
  std::string name;
  std::int32_t soc_model;
  std::int32_t architecture;  ///< 75 for Hexagon v75.
  std::int32_t vtcm_mb;
  std::string_view product = {};               ///< The name on the box.
  std::vector<std::string_view> aliases = {};  ///< Other chips and products with the same NPU.
  std::uint8_t lacking = 0;

  [[nodiscard]] bool lacks(Ability ability) const { return (lacking & ability) != 0; }
};

/// Of the chips that one result must run on, the first of those that can compile the least.
Chip strictest_chip(const std::vector<std::string>& socs);

/// A tile is this high and this deep.
inline constexpr std::int64_t kTileHeight = 8;
inline constexpr std::int64_t kTileDepth = 32;

constexpr std::int64_t tile_width(std::int64_t element_bytes) { return element_bytes == 1 ? 8 : 4; }

/// For activations on `grid`, or for float ones that will run in `precision`.
std::int64_t tile_width(const std::optional<Quantization>& grid, Precision precision);

std::span<const Chip> all_chips();

/// By SoC or product name, ignoring case and punctuation. The result is named by the part number
/// that was given, so compare chips by their `soc_model`. A chip that is not listed is given by its
/// soc_model, architecture and VTCM, as "114:v81:8MB". Throws InputError with a suggestion.
Chip find_chip(std::string_view name);

/// The wanted precision, or the finest that a chip with no fp16 has.
Precision precision_on(const Chip& chip, Precision wanted);

Target target_of(const Chip& chip);

/// The chip itself if the compiler estimates for it. Otherwise a stand-in with the chip's VTCM.
Target estimator_for(const Chip& chip);

/// The estimator that is not the stand-in. None for a chip that has its own.
std::optional<Target> second_estimator_for(const Chip& chip);

}  // namespace wavefold
