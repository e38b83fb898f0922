// Reads the schematic: the text in which Qualcomm's compiler lists a graph before and after tiling.
#pragma once

#include <array>
#include <string_view>

#include "graph/graph.h"

namespace wavefold {

/// Batch, height, width, depth.
using Dims = std::array<Index, 4>;

enum class Unit : std::uint8_t { None, Matrix, Vector, Dma };

/// An op as the front end handed it to the compiler. Constants are left out.
struct SourceOp {
  std::uint32_t id = 0;
  std::string op;
  /// The name that the front end gave the op. Empty for the graph's inputs and outputs.
  std::string name;
  Dims dims = {};
  std::vector<std::uint32_t> inputs;
};

/// One piece of a source op, or a transfer that the scheduler added for it.
struct TiledOp {
  std::uint32_t source = 0;
  std::string kernel;
  Dims dims = {};  ///< All 0 for an op with no output.
  Index element_bytes = 0;
  std::array<bool, 4> split = {};  ///< The axes along which the source op was divided.
  Unit unit = Unit::None;
  bool in_graph = false;  ///< False for what the scheduler added, such as spills and fills.
  Index dram_bytes = 0;
  Index written_bytes = 0;  ///< To DRAM and VTCM, with the tiles' padding.
};

struct Schematic {
  std::vector<SourceOp> sources;  ///< Sorted by id.
  std::vector<TiledOp> ops;
  Index op_count = 0;  ///< The ops in the tiled graph, without constants.
  Index dram_bytes = 0;
};

/// Throws InputError for text that is cut short, damaged or in another format.
Schematic read_schematic(std::string_view text);

}  // namespace wavefold
