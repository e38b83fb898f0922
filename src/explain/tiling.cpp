#include "explain/tiling.h"

#include "explain/nodes.h"

namespace wavefold {
namespace {

double product(const Dims& dims) {
  double total = 1;
  for (const Index size : dims) total *= static_cast<double>(size);
  return total;
}

/// Predicts how the compiler divides the node, from the patterns that its schematics show. None
/// where the compiler follows no regular pattern.
std::optional<Pieces> expected_pieces(const NodeView& node, const Dims& whole) {
  const auto [batch, height, width, channels] = whole;
  Pieces pieces{.count = 1, .dims = whole, .tile_width = tile_width(2)};
  if (width == 1 && height > kTileHeight) {
    pieces.count = ceil_div(height, kTileHeight);
    pieces.dims[1] = kTileHeight;
    pieces.split[1] = true;
  } else if (node.folds_by_itself()) {
    pieces.dims = {batch, kTileHeight, width / kTileHeight, channels};
  } else if (height == 1 && !node.is_conv() && !node.is("Div")) {
    return std::nullopt;
  }
  return pieces;
}

}  // namespace

double Pieces::elements() const { return static_cast<double>(count) * product(dims); }

double Pieces::stored_elements() const {
  if (tile_width == 0) return elements();
  return static_cast<double>(count) *
         product({dims[0], round_up(dims[1], kTileHeight), round_up(dims[2], tile_width),
                  round_up(dims[3], kTileDepth)});
}

Traffic& Traffic::operator+=(const Traffic& other) {
  ops += other.ops;
  dram_bytes += other.dram_bytes;
  spill_bytes += other.spill_bytes;
  written_bytes += other.written_bytes;
  return *this;
}

Form NodeTiling::form() const {
  if (pieces.empty()) return Form::None;
  const Pieces& main = pieces.front();
  if (!computes || main.tile_width == 0 || whole[1] * whole[2] <= kTileHeight) return Form::Other;
  if (main.dims[1] == 1) return Form::HeightOne;
  if (whole[1] == 1) return Form::Folded;
  return whole[2] < main.tile_width && main.split[1] ? Form::Strips : Form::Rows;
}

std::optional<double> tile_fill(const std::vector<Pieces>& pieces) {
  double used = 0;
  double stored = 0;
  for (const Pieces& group : pieces) {
    if (group.tile_width == 0) continue;
    used += group.elements();
    stored += group.stored_elements();
  }
  return stored > 0 ? std::optional(used / stored) : std::nullopt;
}

Tiling expected_tiling(const Graph& graph) {
  const Links links(graph);
  Tiling tiling{.nodes = std::vector<NodeTiling>(graph.nodes.size())};
  for (std::int32_t index = 0; index < std::ssize(graph.nodes); ++index) {
    const NodeView node(graph, links, index);
    const std::optional<Dims> whole = node.channel_last_dims();
    if (!whole || !(node.is_conv() || node.is_elementwise())) continue;
    if (const auto pieces = expected_pieces(node, *whole)) {
      tiling.nodes[index] = {.whole = *whole, .pieces = {*pieces}, .computes = true};
    }
  }
  return tiling;
}

}  // namespace wavefold
