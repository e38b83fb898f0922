// What the compiler made of each node of the user's graph.
#pragma once

#include "htp/chips.h"
#include "htp/schematic.h"

namespace wavefold {

/// Ops of one kernel and one shape.
struct Pieces {
  std::string kernel;  ///< Empty when the pieces are only expected, not compiled.
  Unit unit = Unit::None;
  Index count = 0;
  Dims dims = {};
  std::array<bool, 4> split = {};
  Index tile_width = 0;  ///< 0 for pieces that are not stored in tiles.

  [[nodiscard]] double elements() const;
  /// The count of elements, including the tiles' padding.
  [[nodiscard]] double stored_elements() const;
};

/// How a signal's samples lie in tiles.
enum class Form : std::uint8_t {
  None,       ///< No op of its own.
  Other,      ///< Not in tiles, or not a signal.
  HeightOne,  ///< One row, so 7/8 of each tile is padding.
  Strips,     ///< Narrower than a tile, and cut every 8 samples.
  Folded,     ///< Written at height 1, and folded into rows by the compiler.
  Rows,       ///< Written in rows.
};

struct Traffic {
  Index ops = 0;
  Index dram_bytes = 0;
  Index spill_bytes = 0;    ///< The part of dram_bytes that is neither a weight nor a graph edge.
  Index written_bytes = 0;  ///< Bytes written by the ops that run, including padding.

  Traffic& operator+=(const Traffic& other);
};

struct NodeTiling {
  Traffic traffic;
  Dims whole = {};  ///< The output before it was divided.
  std::vector<Pieces>
      pieces;             ///< Most elements first. Ops that only move data count as a last resort.
  bool computes = false;  ///< False if `pieces` only move data.
  bool channel_first = false;  ///< Runs ahead of the front end's change to channel-last.
  std::int32_t fused_into = -1;

  [[nodiscard]] Form form() const;
};

struct Tiling {
  bool compiled = false;
  std::vector<NodeTiling> nodes;  ///< By the node's index.
  NodeTiling inputs;
  NodeTiling outputs;
  NodeTiling unattributed;
  Traffic total;  ///< Ops and DRAM bytes are the schematics' own totals.
};

/// The share of the pieces' tiles that holds samples. None if no piece is in tiles.
std::optional<double> tile_fill(const std::vector<Pieces>& pieces);

/// The name to compile a node under. The front end decorates and merges names, so the user's own
/// names could not be told apart afterwards.
std::string traceable_name(std::size_t node);

/// The node that a name from the front end belongs to, or -1.
std::int32_t traced_node(std::string_view name, const Graph& graph);

/// Reads the tiling from a compile under traceable names, which has a schematic for each part on
/// the chip.
Tiling trace_tiling(const Graph& graph, std::span<const Schematic> schematics);

/// Predicts the tiling from shapes alone, for a graph that was not compiled.
Tiling expected_tiling(const Graph& graph);

}  // namespace wavefold
