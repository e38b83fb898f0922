#include "htp/work.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "graph/ops.h"
#include "graph/weights.h"
#include "htp/block.h"

namespace wavefold {
namespace {

constexpr Index kLongestShortKernel = 3;
constexpr double kColumnTranspose = 5;  // The cost of transposing a column, relative to a row.
constexpr Index kVector = 64;           // The fp16 elements in one vector.

class Counter {
 public:
  Counter(const Graph& graph, const Target& estimator, Precision precision)
      : graph_(graph), vtcm_megabytes_(estimator.vtcm_mb), precision_(precision) {}

  NodeWork count(const Node& node) {
    work_ = {.precision = precision_};
    const auto is_fixed = [&](TensorId id) { return id != kNoTensor && graph_.tensors[id].shape; };
    if (node.outputs.empty() || !is_fixed(node.outputs[0]) || !is_fixed(input_at(node, 0)) ||
        !std::ranges::all_of(reads_of(node), is_fixed)) {
      return work_;
    }
    if (const auto& grid =
            graph_.tensors[node.op == "Where" ? node.inputs.back() : node.inputs[0]].quantization) {
      work_.precision = element_bytes(grid->stored) == 1 ? Precision::W8A8 : Precision::W8A16;
    }
    const bool is_rounding = is_quantize(node) || is_dequantize(node);
    const bool reads_no_signal =
        std::ranges::all_of(reads_of(node), [&](TensorId id) { return is_known(id); });
    Made made{.op = is_rounding ? writer_of(node.inputs[0]) : std::string_view(node.op),
              .is_known = reads_no_signal};
    made.is_permuted =
        std::ranges::any_of(reads_of(node), [&](TensorId id) { return is_permuted(id); });
    if (!reads_no_signal && !is_rounding) made.is_permuted = count_op(node, made.is_permuted);
    if (!made.is_permuted) {
      made.came_from =
          is_permuted(node.inputs[0]) ? block(node.inputs[0], true) : came_from(node.inputs[0]);
    }
    for (const TensorId id : node.outputs) made_[id] = made;
    if (!reads_no_signal) count_edges(node);
    return work_;
  }

 private:
  struct Made {
    std::string_view op;
    bool is_permuted = false;  ///< Channel-first in the graph, and channel-last on the chip.
    bool is_known = false;
    /// For a tensor that is not permuted: the block of the last permuted tensor upstream.
    std::optional<Block> came_from;
  };

  [[nodiscard]] const Shape& shape(TensorId id) const { return *graph_.tensors[id].shape; }
  [[nodiscard]] double element_size() const { return work_.precision == Precision::W8A8 ? 1 : 2; }
  [[nodiscard]] bool is_input(TensorId id) const {
    return std::ranges::count(graph_.inputs, id) > 0;
  }

  [[nodiscard]] bool is_known(TensorId id) const {
    return graph_.tensors[id].data || (made_.contains(id) && made_.at(id).is_known);
  }
  [[nodiscard]] std::string_view writer_of(TensorId id) const {
    return made_.contains(id) ? made_.at(id).op : "";
  }
  [[nodiscard]] std::optional<Block> came_from(TensorId id) const {
    return made_.contains(id) ? made_.at(id).came_from : std::nullopt;
  }
  /// A tensor of rank 4 with no producer, other than an input or a constant, is a placeholder for a
  /// folded signal, and so counts as permuted.
  [[nodiscard]] bool is_permuted(TensorId id) const {
    if (made_.contains(id)) return made_.at(id).is_permuted;
    return shape(id).size() == 4 && !is_known(id) && !is_input(id);
  }

  [[nodiscard]] Block block(TensorId id, bool permuted) const {
    Shape sizes = shape(id);
    if (permuted && sizes.size() > 2) {
      std::rotate(sizes.begin() + 1, sizes.begin() + 2, sizes.end());
      if (sizes.size() == 3) sizes.insert(sizes.begin() + 1, 1);
    }
    while (sizes.size() < 4) sizes.insert(sizes.begin(), 1);
    const auto last = sizes.end();
    return {element_count(Shape(sizes.begin(), last - 3)), last[-3], last[-2], last[-1],
            tile_width(work_.precision == Precision::W8A8 ? 1 : 2)};
  }

  /// The tensor's megabytes, times a weight that rises from 0 to 1 as the tensor's share of VTCM
  /// rises from `from` to `to`.
  [[nodiscard]] double spilled(double elements, double from, double to) const {
    const double megabytes = elements * element_size();
    return megabytes * ramp(((megabytes / vtcm_megabytes_) - from) / (to - from));
  }

  void count_whole(const Block& moved) {
    work_[Work::SpilledWholes] += spilled(moved.elements(), 0.25, 0.5);
  }

  void count_transpose(TensorId id) {
    const Block moved = block(id, true);
    if (moved.depth == 1 || moved.height * moved.width == 1) return;
    if (moved.height == 1 || moved.width == 1) {
      work_[Work::FlatTransposes] += moved.elements() * (moved.width == 1 ? kColumnTranspose : 1);
      count_whole(moved);
      return;
    }
    Block padded = moved;
    padded.width = round_up(moved.width, kVector);
    padded.depth = round_up(moved.depth, kVector);
    work_[Work::FoldedTransposes] += moved.elements();
    work_[Work::FoldedTransposeOps] += 1;
    work_[Work::TransposedPadding] += padded.elements() - moved.elements();
  }

  void count_edge(TensorId id) {
    work_[Work::Edges] += 1;
    work_[Work::EdgeElements] += block(id, false).elements();
  }

  void count_edges(const Node& node) {
    for (const TensorId id : reads_of(node)) {
      if (is_input(id) && counted_inputs_.insert(id).second) count_edge(id);
    }
    for (const TensorId id : node.outputs) {
      if (id == kNoTensor || !graph_.tensors[id].shape ||
          std::ranges::count(graph_.outputs, id) == 0)
        continue;
      count_edge(id);
      if (is_permuted(id)) count_transpose(id);
    }
  }

  /// Returns whether the output is permuted.
  bool count_op(const Node& node, bool permuted) {
    const TensorId input = node.inputs[0];
    const Op& op = op_named(node.op);
    if (node.op == "Transpose") return count_permutation(node, permuted);
    if (op.family == Family::Reshape) {
      if (permuted) count_transpose(input);
      return false;
    }
    if (op.has(kChannelFirst) && !permuted) count_transpose(input);
    permuted |= op.has(kChannelFirst);
    if (op.has(kStopsTransposes) && permuted) {
      count_transpose(input);
      count_transpose(node.outputs[0]);
    }
    Block output = block(node.outputs[0], permuted);
    if (node.op.starts_with("Conv") && input_at(node, 1) != kNoTensor &&
        shape(node.inputs[1]).size() > 2) {
      output = count_conv(node, output);
    } else if (op.moves()) {
      count_move(node, output, permuted);
      return permuted;
    } else if (node.op == "MatMul" || node.op == "Gemm") {
      work_[Work::PointMacs] += real(macs(graph_, node)) / kMillion;
      work_[Work::WeightBytes] += block(node.inputs.back(), false).elements() * element_size();
    } else if (op.price == Price::Norm) {
      output = block(input, permuted);
      work_[Work::NormElements] += output.tiled();
    } else if (writer_of(input) == "Conv" && op.has(kRectifies)) {
      return permuted;  // The op is fused into the convolution.
    } else if (op.price == Price::Cheap) {
      if (node.op == "Add" || writer_of(input) == "Conv") output = output.self_folded();
      count_cheap(node, output);
    } else {
      if (writer_of(input) == "Conv" && op.price == Price::Table) output = output.self_folded();
      count_function(node, output);
    }
    // If an op stays at height 1, the compiler unfolds its input from the preceding convolution,
    // and folds its output again for the next convolution.
    if (permuted && output != output.self_folded() && !node.op.starts_with("Conv"))
      work_[Work::Reshapes] += 2 * output.tiled();
    work_[Work::Ops] += 1;
    work_[Work::Strips] += output.strips();
    // Past half of VTCM, an op's input and output no longer fit together, and both go through DRAM.
    work_[Work::CrowdedBytes] += spilled(output.tiled(), 0.125, 0.25);
    work_[Work::SpilledBytes] += spilled(output.tiled(), 0.5, 0.75);
    return permuted;
  }

  bool count_permutation(const Node& node, bool permuted) {
    const auto order = attribute<Shape>(node, "perm", {});
    if (!permuted && order == Shape{0, 1, 3, 2} && shape(node.inputs[0]).size() == 4 &&
        shape(node.inputs[0])[1] == 1) {
      work_[Work::FlatTransposes] += block(node.inputs[0], false).elements();
      count_whole(block(node.inputs[0], false));
      return false;
    }
    // Turning a row into a single column, or back, moves no element.
    const bool turns = order == Shape{0, 3, 2, 1} && shape(node.inputs[0]).size() == 4 &&
                       shape(node.inputs[0])[permuted ? 3 : 1] == 1;
    const bool to_first = turns || order == kChannelsFirst || order == Shape{0, 2, 1};
    const bool to_last = turns || order == kChannelsLast || order == Shape{0, 2, 1};
    if (!permuted && to_first) {
      if (const auto before = came_from(node.inputs[0]))
        count_reshape(*before, block(node.outputs[0], true));
      return true;
    }
    if (!permuted || !to_last) count_transpose(node.inputs[0]);
    return !to_last && order.size() == 4 && (!permuted || order[1] == 1);
  }

  void count_reshape(const Block& from, const Block& to) {
    if (from == to) return;
    const bool is_flat = from.height == 1 || to.height == 1;
    const double moved = is_flat ? 2 * to.elements() : from.tiled() + to.tiled();
    work_[Work::Reshapes] += moved;
    if (!is_flat)
      work_[Work::UnsharedReshapes] += moved * (from.height == to.height ? to.unshared() : 1);
    count_whole(to);
  }

  void count_weights(TensorId id) {
    const bool is_first_read = read_weights_.insert(id).second;
    work_[is_first_read ? Work::WeightBytes : Work::ReusedWeightBytes] +=
        real(element_count(shape(id))) / kMillion * (work_.precision == Precision::Float16 ? 2 : 1);
  }

  Block count_conv(const Node& node, Block output) {
    const Shape& filter = shape(node.inputs[1]);
    const auto largest = [&](std::string_view name) {
      Index found = 1;
      for (const Index value : attribute<Shape>(node, name, {})) found = std::max(found, value);
      return found;
    };
    const Index taps = element_count(Shape(filter.begin() + 2, filter.end()));
    const bool resamples = node.op != "Conv" || largest("strides") > 1;
    const bool runs_down = filter.size() == 4 && filter[2] > 1;
    const bool is_padded =
        std::ranges::any_of(attribute<Shape>(node, "pads", {}), [](Index pad) { return pad > 0; });
    Block input = block(node.inputs[0], true);
    if (work_.precision == Precision::Float16 && folds_by_itself(graph_, node)) {
      input = input.self_folded();
      output = output.self_folded();
    }
    const double depth = real(round_up(input.depth, kTileDepth));
    double macs = output.tiled() * depth * real(taps);
    work_[Work::ConvInputs] += input.tiled();
    work_[Work::PaddedConvInputs] += is_padded ? input.tiled() : 0;
    work_[Work::UnsharedConvInputs] += input.tiled() * output.unshared();
    work_[Work::SpilledConvInputs] += spilled(input.tiled(), 0.5, 1);
    work_[Work::DilatedElements] += largest("dilations") > 1 ? input.tiled() : 0;
    work_[Work::ConvOutputs] += output.tiled();
    count_weights(node.inputs[1]);
    const Index groups =
        std::clamp<Index>(attribute<Index>(node, "group", 1), 1, std::max<Index>(input.depth, 1));
    const bool is_depthwise = groups > 1 && filter[1] == 1;
    const Index longest = std::ranges::max(Shape(filter.begin() + 2, filter.end()));
    if (groups > 1 && !is_depthwise) {
      macs = output.positions() *
             real(taps * groups * round_up(ceil_div(input.depth, groups), kTileDepth) *
                  round_up(ceil_div(output.depth, groups), kTileDepth));
      work_[Work::GroupOps] += real(groups);
      work_[Work::GroupedMacs] += macs;
    }
    const bool has_long_rows = !is_depthwise && !resamples && longest > kLongestRowKernel;
    work_[Work::LongRowMacs] += macs * static_cast<double>(has_long_rows);
    if (is_depthwise) {
      work_[Work::DepthwiseMacs] += output.tiled() * real(taps);
      work_[Work::LongDepthwiseElements] += taps > kLongestFastKernel ? output.tiled() : 0;
    } else if (resamples) {
      work_[Work::ResamplingMacs] += node.op == "Conv" ? macs : macs / real(largest("strides"));
    } else if (taps > longest) {
      work_[Work::PlaneMacs] += macs;
    } else if (taps == 1) {
      work_[Work::PointMacs] += macs;
    } else if (taps > kLongestFastKernel || largest("dilations") > 1) {
      work_[Work::SlowMacs] += macs;
      work_[Work::SlowTapPositions] += output.positions() * real(taps);
      work_[Work::SlowColumnStrips] +=
          runs_down ? output.strips() * real(taps * ceil_div(output.depth, kTileDepth)) : 0;
    } else if (runs_down && output.width < output.tile_width) {
      work_[Work::ColumnMacs] += macs * real(output.width) / real(output.tile_width);
    } else {
      work_[taps <= kLongestShortKernel ? Work::ShortMacs : Work::KernelMacs] += macs;
    }
    return output;
  }

  /// Where a Slice, Pad or Concat puts its cuts along an axis.
  [[nodiscard]] Shape cuts_of(const Node& node, Index axis) const {
    if (node.op == "Concat") {
      Shape cuts{0};
      for (const TensorId id : reads_of(node))
        cuts.push_back(cuts.back() + (axis < std::ssize(shape(id)) ? shape(id)[axis] : 0));
      cuts.pop_back();
      return cuts;
    }
    Shape cuts = integers_of(graph_, input_at(node, 1)).value_or(Shape());
    if (node.op == "Pad" && axis < std::ssize(cuts)) return {cuts[axis]};
    return cuts;
  }

  void count_move(const Node& node, const Block& output, bool permuted) {
    const Shape& from = shape(node.inputs[0]);
    const Shape& to = shape(node.outputs[0]);
    const Shape steps = integers_of(graph_, input_at(node, 4)).value_or(Shape());
    const bool reorders = node.op == "Slice"
                              ? std::ranges::count(steps, 1) != std::ssize(steps)
                              : attribute<std::string>(node, "mode", "constant") != "constant";
    if (reorders) {
      work_[Work::SteppedSlices] += 1;
      if (node.op == "Slice") {
        work_[Work::SteppedElements] += output.elements();
        return;
      }
    }
    if (!permuted) {
      work_[Work::FlatMoves] += output.elements();
      return;
    }
    const Index axis = std::ranges::mismatch(from, to).in2 - to.begin();
    const bool is_depth = axis == 1;
    const bool is_width = axis + 1 == std::ssize(to);
    const Index tile = is_depth ? kTileDepth : (is_width ? output.tile_width : kTileHeight);
    const bool aligned =
        std::ranges::all_of(cuts_of(node, axis), [&](Index cut) { return cut % tile == 0; });
    Work kind = node.op == "Slice" ? Work::UnalignedSlices : Work::UnalignedJoins;
    if (is_depth) kind = Work::ChannelMoves;
    work_[aligned ? Work::AlignedMoves : kind] += output.tiled();
    if (aligned) return;
    work_[Work::UnsharedElements] += output.tiled() * output.unshared();
    work_[Work::Ops] += 1;
    work_[Work::Strips] += output.strips();
  }

  void count_cheap(const Node& node, const Block& output) {
    Work kind = node.op == "Add" ? Work::AddedElements : Work::CheapElements;
    for (const TensorId id : reads_of(node)) {
      if (element_count(shape(id)) == 1 || node.op == "Where" || node.op == "PRelu") continue;
      if (is_known(id)) {
        kind = Work::ConstantElements;
      } else if (shape(id) != shape(node.outputs[0])) {
        kind = Work::BroadcastElements;
      }
    }
    work_[kind] += output.tiled();
    const auto is_tanh = [&](TensorId id) { return writer_of(id) == "Tanh"; };
    if (node.op == "Mul" && std::ranges::any_of(reads_of(node), is_tanh))
      work_[Work::FineTableElements] += output.tiled();
    if (kind == Work::CheapElements)
      work_[Work::UnsharedElements] += output.tiled() * output.unshared();
  }

  void count_function(const Node& node, const Block& output) {
    const std::string_view writer = writer_of(node.inputs[0]);
    const Price price = op_named(node.op).price;
    if (price == Price::Gelu && writer != "Conv" && writer != "Add") {
      work_[Work::GeluWidth] += real(output.width);
      work_[Work::GeluRowElements] +=
          real(output.width * round_up(output.depth, kTileDepth)) / kMillion;
      work_[Work::WideGeluElements] +=
          output.tiled() * real(std::clamp<Index>(output.width, 32, 200));
    } else if (price == Price::Gelu) {
      work_[Work::TableElements] += output.tiled();
    } else if (price == Price::Table) {
      work_[Work::TableElements] += output.tiled();
      work_[Work::FineTableElements] += node.op == "Sigmoid" ? output.tiled() : 0;
      work_[Work::TablePositions] += output.positions() / (output.height == 1 ? kTileHeight : 1);
    } else if (price == Price::Wave) {
      count_wave(output);
    } else {
      work_[Work::SlowTiles] += output.tiled();
      work_[Work::SlowElements] += output.elements();
    }
  }

  void count_wave(const Block& output) {
    Block rows = output;
    if (output.width >= kVector / 4) rows.width = round_up(output.width, kVector / 2);
    work_[Work::SlowTiles] += output.tiled();
    work_[Work::WaveElements] += output.elements();
    work_[Work::WavePadding] += rows.elements() - output.elements();
    // A Sin or Cos that is too small for the compiler to split is estimated up to 8 times slower.
    const bool is_one_piece = output.height > 1 && output.elements() < 0.14 &&
                              output.depth <= 2 * kVector && output.width < 2 * kVector;
    work_[Work::SmallWaveElements] += is_one_piece ? output.elements() : 0;
  }

  const Graph& graph_;
  double vtcm_megabytes_;
  Precision precision_;
  std::unordered_map<TensorId, Made> made_;
  std::unordered_set<TensorId> counted_inputs_;
  std::unordered_set<TensorId> read_weights_;
  NodeWork work_;
};

}  // namespace

std::vector<NodeWork> count_work(const Graph& graph, const Target& estimator, Precision precision) {
  Counter counter(graph, estimator, precision);
  std::vector<NodeWork> work;
  work.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) work.push_back(counter.count(node));
  return work;
}

}  // namespace wavefold
