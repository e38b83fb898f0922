// The sizes of a tensor in the chip's tiles.
#pragma once

#include <algorithm>

#include "graph/graph.h"
#include "htp/chips.h"
#include "htp/habits.h"

namespace wavefold {

inline constexpr double kMillion = 1e6;

constexpr double real(Index value) { return static_cast<double>(value); }
constexpr double ramp(double value) { return std::clamp(value, 0.0, 1.0); }

/// A tensor as the chip holds it. Elements and positions are in millions.
struct Block {
  Index batch = 1;
  Index height = 1;
  Index width = 1;
  Index depth = 1;
  Index tile_width = 4;

  [[nodiscard]] double elements() const { return real(batch * height * width * depth) / kMillion; }
  [[nodiscard]] double positions() const {
    return real(batch) * real(round_up(height, kTileHeight)) * real(round_up(width, tile_width)) /
           kMillion;
  }
  [[nodiscard]] double tiled() const { return positions() * real(round_up(depth, kTileDepth)); }
  [[nodiscard]] double strips() const { return real(batch * ceil_div(height, kTileHeight)); }
  /// How poorly the strips occupy the four vector threads: from 1 for a single strip, to 0 for a
  /// strip on every thread.
  [[nodiscard]] double unshared() const { return ramp(((4 / strips()) - 1) / 3); }

  /// The block after the compiler has folded a single row into 8 rows. habits.h says when the
  /// compiler does so.
  [[nodiscard]] Block self_folded() const {
    if (height > 1 || !fills_tile_rows(width)) return *this;
    return {batch, kTileHeight, width / kTileHeight, depth, tile_width};
  }

  bool operator==(const Block&) const = default;
};

}  // namespace wavefold
