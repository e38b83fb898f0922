// What the fuzzer does with an input. The unit tests run it too, on seeded mutations.
#pragma once

#include <cstdlib>

#include "explain/tiling.h"

namespace wavefold {

/// Whether `text` was read. Aborts if the nodes' figures do not add up to the totals.
inline bool read_and_trace(std::string_view text) {
  std::vector<Schematic> schematics;
  try {
    schematics.push_back(read_schematic(text));
  } catch (const InputError&) {
    return false;
  }
  const Tiling tiling = trace_tiling({.nodes = std::vector<Node>(4)}, schematics);
  Traffic sum;
  for (const NodeTiling* line : {&tiling.inputs, &tiling.outputs, &tiling.unattributed}) {
    sum += line->traffic;
  }
  for (const NodeTiling& node : tiling.nodes) {
    sum += node.traffic;
    if (node.form() != Form::None && tile_fill(node.pieces) > 1) std::abort();
  }
  if (sum.ops != tiling.total.ops || sum.dram_bytes != tiling.total.dram_bytes) std::abort();
  return true;
}

}  // namespace wavefold
