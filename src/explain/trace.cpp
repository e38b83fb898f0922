// Traces each op of a schematic back to a node of the user's graph.
#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "explain/nodes.h"
#include "explain/tiling.h"

namespace wavefold {
namespace {

constexpr std::string_view kNamePrefix = "wfnode";

/// Owners that are not nodes.
constexpr std::int32_t kNobody = -1;
constexpr std::int32_t kInputs = -2;
constexpr std::int32_t kOutputs = -3;

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

bool runs(const TiledOp& op) { return op.unit != Unit::None; }

bool computes(const TiledOp& op) {
  return op.in_graph && runs(op) &&
         !has_any(op.kernel, {"*", "Cast", "Concat", "ForceFormat", "Pad", "Reshape", "Slice",
                              "Transpose", "uant", "_vtcm", "x2s", "s2x", "genHMX"});
}

bool spills(const TiledOp& op) {
  return !has_any(op.kernel, {"*", "weights_to_vtcm", "bias_to_vtcm", "zero_to_vtcm"}) &&
         op.unit != Unit::Matrix;
}

bool multiplies(const SourceOp& source) {
  return has_any(source.op, {"Conv2d", "MatMul", "FullyConnected"});
}

bool rearranges(const SourceOp& source) {
  return source.op == "QNN_Transpose" || has_any(source.op, {"Reshape", "uantize", "Cast"});
}

Pieces piece_of(const TiledOp& op) {
  Pieces piece{.kernel = op.kernel,
               .unit = op.unit,
               .count = 1,
               .dims = op.dims,
               .split = op.split,
               .tile_width = tile_width(op.element_bytes)};
  // An op that wrote fewer bytes than whole tiles take must have worked on a flat tensor.
  const double padded_bytes = piece.stored_elements() * static_cast<double>(op.element_bytes);
  if (static_cast<double>(op.written_bytes) < padded_bytes) piece.tile_width = 0;
  return piece;
}

void add_piece(NodeTiling& tiling, const TiledOp& op) {
  if (!op.in_graph || !runs(op) || op.element_bytes == 0) return;
  if (tiling.computes && !computes(op)) return;
  if (!tiling.computes && computes(op)) tiling.pieces.clear();
  tiling.computes = computes(op);
  const auto group = std::ranges::find_if(tiling.pieces, [&](const Pieces& pieces) {
    return pieces.dims == op.dims && pieces.kernel == op.kernel;
  });
  if (group == tiling.pieces.end()) {
    tiling.pieces.push_back(piece_of(op));
  } else {
    ++group->count;
  }
}

/// A source op, linked to its neighbours by position.
struct Source {
  const SourceOp* op = nullptr;
  std::int32_t owner = kNobody;
  bool is_users = false;  ///< Added neither by the front end nor by wavefold.
  std::vector<std::size_t> inputs;
  std::vector<std::size_t> readers;
  std::vector<const TiledOp*> pieces;

  [[nodiscard]] bool has_work() const {
    return std::ranges::any_of(pieces, [](const TiledOp* piece) { return computes(*piece); });
  }
};

class Tracer {
 public:
  Tracer(const Graph& graph, const Schematic& schematic, Tiling& tiling) : tiling_(tiling) {
    std::unordered_map<std::uint32_t, std::size_t> positions;
    for (const SourceOp& op : schematic.sources) {
      if (!positions.try_emplace(op.id, sources_.size()).second) continue;
      const std::int32_t owner = traced_node(op.name, graph);
      sources_.push_back(
          {.op = &op, .owner = owner, .is_users = owner >= 0 && !is_rewritten(graph.nodes[owner])});
    }
    for (std::size_t at = 0; at < sources_.size(); ++at) {
      for (const std::uint32_t id : sources_[at].op->inputs) {
        const auto input = positions.find(id);
        if (input == positions.end() || input->second == at) continue;
        sources_[at].inputs.push_back(input->second);
        sources_[input->second].readers.push_back(at);
      }
    }
    for (const TiledOp& op : schematic.ops) {
      const auto source = positions.find(op.source);
      (source == positions.end() ? strays_ : sources_[source->second].pieces).push_back(&op);
    }
  }

  void run() {
    mark_channel_first();
    claim_edge("Input", kInputs, &Source::readers);
    claim_edge("Output", kOutputs, &Source::inputs);
    give_layout_changes_to_readers();
    for (Source& source : sources_) return_activation(source);
    for (std::size_t at = 0; at < sources_.size(); ++at) return_conv(at);
    for (const Source& source : sources_) {
      NodeTiling& owner = tiling_of(source.owner);
      if (!owner.computes && (source.has_work() || !rearranges(*source.op))) {
        owner.whole = source.op->dims;
      }
      for (const TiledOp* op : source.pieces) count(*op, owner);
    }
    for (const TiledOp* op : strays_) count(*op, tiling_.unattributed);
  }

 private:
  NodeTiling& tiling_of(std::int32_t owner) {
    if (owner >= 0) return tiling_.nodes[owner];
    if (owner == kNobody) return tiling_.unattributed;
    return owner == kInputs ? tiling_.inputs : tiling_.outputs;
  }

  void count(const TiledOp& op, NodeTiling& owner) {
    const Traffic traffic{.ops = op.in_graph ? 1 : 0,
                          .dram_bytes = op.dram_bytes,
                          .spill_bytes = spills(op) ? op.dram_bytes : 0,
                          .written_bytes = runs(op) ? op.written_bytes : 0};
    owner.traffic += traffic;
    tiling_.total += {.spill_bytes = traffic.spill_bytes, .written_bytes = traffic.written_bytes};
    add_piece(owner, op);
  }

  /// Marks what lies between a graph input and the first Transpose.
  void mark_channel_first() {
    std::vector<bool> marked(sources_.size());
    for (std::size_t at = 0; at < sources_.size(); ++at) {
      const Source& source = sources_[at];
      marked[at] = source.op->op != "QNN_Transpose" &&
                   std::ranges::all_of(source.inputs, [&](std::size_t i) { return marked[i]; });
      if (marked[at] && source.owner >= 0) tiling_.nodes[source.owner].channel_first = true;
    }
  }

  /// Attributes to a graph input or output the layout changes that were added next to it.
  void claim_edge(std::string_view op, std::int32_t edge,
                  std::vector<std::size_t> Source::* inwards) {
    std::vector<std::size_t> pending;
    std::vector<bool> seen(sources_.size());
    for (std::size_t at = 0; at < sources_.size(); ++at) {
      if (sources_[at].op->op == op) pending.push_back(at);
    }
    while (!pending.empty()) {
      Source& source = sources_[pending.back()];
      pending.pop_back();
      if (!source.is_users && source.owner != kInputs) source.owner = edge;
      for (const std::size_t next : source.*inwards) {
        if (seen[next] || !rearranges(*sources_[next].op)) continue;
        seen[next] = true;
        pending.push_back(next);
      }
    }
  }

  void give_layout_changes_to_readers() {
    for (auto source = sources_.rbegin(); source != sources_.rend(); ++source) {
      if (source->owner != kNobody || !rearranges(*source->op) || source->readers.empty()) continue;
      source->owner = sources_[source->readers.front()].owner;
    }
  }

  /// Moves an activation's ops back to the activation. If the compiler folds an activation along
  /// with the next conv, the schematic lists the activation's ops under the conv's id.
  void return_activation(Source& conv) {
    if (!multiplies(*conv.op) || conv.inputs.empty()) return;
    std::size_t at = conv.inputs.front();
    while (rearranges(*sources_[at].op) && !sources_[at].inputs.empty() &&
           sources_[at].inputs.front() < at) {
      at = sources_[at].inputs.front();
    }
    Source& activation = sources_[at];
    if (activation.owner < 0 || multiplies(*activation.op)) return;
    const auto moved =
        std::stable_partition(conv.pieces.begin(), conv.pieces.end(), [](const TiledOp* op) {
          return !computes(*op) || op->unit == Unit::Matrix || has_any(op->kernel, {"onv", "Mul"});
        });
    activation.pieces.insert(activation.pieces.end(), moved, conv.pieces.end());
    conv.pieces.erase(moved, conv.pieces.end());
  }

  /// Moves a fused conv's ops back to the conv. The schematic lists them under the id of the last
  /// op in the fusion.
  void return_conv(std::size_t position) {
    Source& conv = sources_[position];
    if (!multiplies(*conv.op) || conv.has_work() || conv.owner < 0) return;
    std::vector<std::size_t> pending = {position};
    while (!pending.empty()) {
      const std::size_t at = pending.back();
      pending.pop_back();
      for (const std::size_t next : sources_[at].readers) {
        Source& reader = sources_[next];
        if (next < at || reader.inputs.size() != 1 || multiplies(*reader.op)) continue;
        if (!reader.has_work()) {
          pending.push_back(next);
        } else if (std::ranges::count(reader.pieces, Unit::Matrix, &TiledOp::unit) > 0) {
          conv.pieces.insert(conv.pieces.end(), reader.pieces.begin(), reader.pieces.end());
          reader.pieces.clear();
          if (reader.owner >= 0 && reader.owner != conv.owner)
            tiling_of(reader.owner).fused_into = conv.owner;
        }
      }
    }
  }

  Tiling& tiling_;
  std::vector<Source> sources_;
  std::vector<const TiledOp*> strays_;
};

/// The compiler keeps no history of some splits, but the pieces' shape shows them.
void infer_split(Pieces& pieces, const Dims& whole) {
  if (pieces.count < 2 || pieces.split != decltype(pieces.split){}) return;
  const bool folded = pieces.dims[1] > whole[1];
  pieces.split = {pieces.dims[0] < whole[0], pieces.dims[1] < whole[1],
                  pieces.dims[2] * (folded ? pieces.dims[1] : 1) < whole[2],
                  pieces.dims[3] < whole[3]};
}

void finish(NodeTiling& tiling) {
  std::ranges::stable_sort(tiling.pieces, std::greater<>(), &Pieces::elements);
  for (Pieces& pieces : tiling.pieces) infer_split(pieces, tiling.whole);
}

}  // namespace

std::string traceable_name(std::size_t node) {
  return std::string(kNamePrefix) + std::to_string(node) + "_";
}

std::int32_t traced_node(std::string_view name, const Graph& graph) {
  const std::size_t at = name.find(kNamePrefix);
  if (at == std::string_view::npos) return kNobody;
  const std::string digits(name.substr(at + kNamePrefix.size()));
  std::size_t index = graph.nodes.size();
  std::from_chars(digits.data(), digits.data() + digits.size(), index);
  return index < graph.nodes.size() ? static_cast<std::int32_t>(index) : kNobody;
}

Tiling trace_tiling(const Graph& graph, std::span<const Schematic> schematics) {
  Tiling tiling{.compiled = true, .nodes = std::vector<NodeTiling>(graph.nodes.size())};
  for (const Schematic& schematic : schematics) {
    Tracer(graph, schematic, tiling).run();
    tiling.total += {.ops = schematic.op_count, .dram_bytes = schematic.dram_bytes};
  }
  std::ranges::for_each(tiling.nodes, finish);
  for (NodeTiling* other : {&tiling.inputs, &tiling.outputs, &tiling.unattributed}) {
    finish(*other);
  }
  return tiling;
}

}  // namespace wavefold
