#include "htp/work.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "graph/weights.h"
#include "htp/chips.h"

namespace wavefold {
namespace {

constexpr double kMillion = 1e6;
constexpr Index kLongestFastKernel = 7;

using OpSet = std::set<std::string, std::less<>>;
const OpSet kCheapOps = {"Abs", "Add",   "Clip", "LeakyRelu", "Mul",
                         "Neg", "PRelu", "Relu", "Sub",       "Where"};
const OpSet kTableOps = {"Div", "Erf", "HardSigmoid", "HardSwish", "Sigmoid", "Tanh"};
const OpSet kNormOps = {
    "BatchNormalization", "GlobalAveragePool", "GroupNormalization", "InstanceNormalization",
    "LayerNormalization", "ReduceMean",        "ReduceSum"};
const OpSet kChannelFirstOps = {"AveragePool",   "BatchNormalization",    "Conv",
                                "ConvTranspose", "InstanceNormalization", "MaxPool"};
const OpSet kReshapeOps = {"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"};

double real(Index value) { return static_cast<double>(value); }

/// A tensor as the chip holds it.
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

  /// The compiler folds some ops of height 1 into a tile's rows by itself.
  [[nodiscard]] Block self_folded() const {
    if (height > 1 || width % kTileHeight != 0) return *this;
    return {batch, kTileHeight, width / kTileHeight, depth, tile_width};
  }
};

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
    Made made{.op = is_rounding ? op_of(node.inputs[0]) : std::string_view(node.op),
              .is_known = reads_no_signal};
    made.is_permuted =
        std::ranges::any_of(reads_of(node), [&](TensorId id) { return is_permuted(id); });
    if (!reads_no_signal && !is_rounding) made.is_permuted = count_op(node, made.is_permuted);
    if (!made.is_permuted)
      made.left_tiles = is_permuted(node.inputs[0]) ? block(node.inputs[0], true).tiled()
                                                    : left_tiles(node.inputs[0]);
    for (const TensorId id : node.outputs) made_[id] = made;
    if (!reads_no_signal) count_edges(node);
    return work_;
  }

 private:
  struct Made {
    std::string_view op;
    bool is_permuted = false;  ///< Channel-first in the graph, and channel-last on the chip.
    bool is_known = false;
    double left_tiles =
        0;  ///< Of a tensor that is not permuted: the tiled size of what it came from.
  };

  [[nodiscard]] const Shape& shape(TensorId id) const { return *graph_.tensors[id].shape; }
  [[nodiscard]] double element_size() const { return work_.precision == Precision::W8A8 ? 1 : 2; }
  [[nodiscard]] bool is_input(TensorId id) const {
    return std::ranges::count(graph_.inputs, id) > 0;
  }

  [[nodiscard]] bool is_known(TensorId id) const {
    return graph_.tensors[id].data || (made_.contains(id) && made_.at(id).is_known);
  }
  [[nodiscard]] std::string_view op_of(TensorId id) const {
    return made_.contains(id) ? made_.at(id).op : "";
  }
  [[nodiscard]] double left_tiles(TensorId id) const {
    return made_.contains(id) ? made_.at(id).left_tiles : 0;
  }
  /// What no node wrote, other than an input or a constant, stands for a folded signal.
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

  void count_transpose(TensorId id) {
    const Block moved = block(id, true);
    if (moved.depth == 1 || moved.height * moved.width == 1) return;
    work_[Work::Transposes] += moved.elements();
    work_[Work::TransposedRows] += moved.tiled() - moved.elements();
  }

  void count_edges(const Node& node) {
    for (const TensorId id : reads_of(node)) {
      if (is_input(id) && counted_inputs_.insert(id).second)
        work_[Work::EdgeElements] += block(id, false).elements();
    }
    for (const TensorId id : node.outputs) {
      if (id == kNoTensor || !graph_.tensors[id].shape ||
          std::ranges::count(graph_.outputs, id) == 0)
        continue;
      work_[Work::EdgeElements] += block(id, false).elements();
      if (is_permuted(id)) count_transpose(id);
    }
  }

  /// Returns whether the output is permuted.
  bool count_op(const Node& node, bool permuted) {
    const TensorId input = node.inputs[0];
    if (node.op == "Transpose") return count_permutation(node, permuted);
    if (kReshapeOps.contains(node.op)) {
      if (permuted) count_transpose(input);

      return false;
    }
    if (kChannelFirstOps.contains(node.op) && !permuted) count_transpose(input);
    permuted |= kChannelFirstOps.contains(node.op);
    Block output = block(node.outputs[0], permuted);
    if (node.op.starts_with("Conv") && input_at(node, 1) != kNoTensor &&
        shape(node.inputs[1]).size() > 2) {
      output = count_conv(node, output);
    } else if (node.op == "Slice" || node.op == "Pad" || node.op == "Concat" ||
               node.op == "Split") {
      count_move(node, output, permuted);
      return permuted;
    } else if (node.op == "MatMul" || node.op == "Gemm") {
      work_[Work::PointMacs] += real(macs(graph_, node)) / kMillion;
      work_[Work::WeightBytes] += block(node.inputs.back(), false).elements() * element_size();
    } else if (kNormOps.contains(node.op)) {
      work_[Work::NormElements] += block(input, permuted).tiled();
    } else if (node.op == "Gelu" && op_of(input) == "LeakyRelu") {
      work_[Work::WideGeluElements] +=
          output.tiled() * real(std::clamp<Index>(output.width, 32, 200));
    } else {
      if (node.op == "Add" || (op_of(input) == "Conv" && kCheapOps.contains(node.op)))
        output = output.self_folded();
      work_[kind_of_elements(node)] += output.tiled();
    }
    work_[Work::Ops] += 1;
    work_[Work::Strips] += output.strips();
    // Several tensors of a size are alive at once, so spilling starts well before one fills VTCM.
    // Gathered taps are made a piece at a time, and so count for less.
    const double megabytes = std::max(output.tiled(), work_[Work::ConvInputs] / 3) * element_size();
    const double share = megabytes / vtcm_megabytes_;
    // Past half of VTCM, an op's input and output no longer fit together, and both go through DRAM.
    work_[Work::SpilledBytes] += megabytes * (std::clamp((4 * share) - 0.25, 0.0, 1.0) +
                                              std::clamp((4 * share) - 2, 0.0, 1.0));
    return permuted;
  }

  bool count_permutation(const Node& node, bool permuted) {
    const auto order = attribute<Shape>(node, "perm", {});
    const bool to_first = order == Shape{0, 3, 1, 2} || order == Shape{0, 2, 1};
    const bool to_last = order == Shape{0, 2, 3, 1} || order == Shape{0, 2, 1};
    if (!permuted && to_first) {
      const double before = left_tiles(node.inputs[0]);
      if (before > 0) work_[Work::Reshapes] += before + block(node.outputs[0], true).tiled();
      return true;
    }
    if (!permuted || !to_last) count_transpose(node.inputs[0]);
    return !to_last && order.size() == 4 && (!permuted || order[1] == 1);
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
    Block input = block(node.inputs[0], true);
    if (!resamples) {
      input = input.self_folded();
      output = output.self_folded();
    }
    const double depth = real(round_up(input.depth, kTileDepth));
    const double macs = output.tiled() * depth * real(taps);
    work_[Work::ConvInputs] += input.tiled();
    work_[Work::ConvOutputs] += output.tiled();
    work_[Work::WeightBytes] +=
        real(element_count(filter)) / kMillion * (work_.precision == Precision::Float16 ? 2 : 1);
    if (attribute<Index>(node, "group", 1) > 1) {
      work_[Work::DepthwiseMacs] += output.tiled() * real(taps * ceil_div(filter[1], kTileDepth));
    } else if (resamples) {
      work_[Work::ResamplingMacs] += node.op == "Conv" ? macs : macs / real(largest("strides"));
    } else if (taps == 1) {
      work_[Work::PointMacs] += macs;
    } else if (taps > kLongestFastKernel || largest("dilations") > 1) {
      work_[Work::SlowMacs] += macs;
      work_[Work::SlowTapPositions] += output.positions() * real(taps);
      work_[Work::SlowStrips] += output.strips();
    } else if (filter.size() == 4 && filter[2] > 1 && output.width < output.tile_width) {
      work_[Work::ColumnMacs] += macs * real(output.width) / real(output.tile_width);
    } else {
      work_[Work::KernelMacs] += macs;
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
    if (node.op == "Slice" && std::ranges::count(steps, 1) != std::ssize(steps)) {
      work_[Work::SteppedSlices] += 1;
      work_[Work::SteppedElements] += output.elements();
      return;
    }
    // Data that is not in tiles yet, or no longer, is copied with no padding.
    if (!permuted && output.height == 1) {
      work_[Work::UnalignedJoins] += output.elements();
      return;
    }
    const Index axis = std::ranges::mismatch(from, to).in2 - to.begin();
    const bool is_depth = permuted ? axis == 1 : axis + 1 == std::ssize(to);
    const bool is_width = axis + (permuted ? 1 : 2) == std::ssize(to);
    const Index tile = is_depth ? kTileDepth : (is_width ? output.tile_width : kTileHeight);
    const bool aligned =
        std::ranges::all_of(cuts_of(node, axis), [&](Index cut) { return cut % tile == 0; });
    Work kind = node.op == "Slice" ? Work::UnalignedSlices : Work::UnalignedJoins;
    if (is_depth) kind = Work::ChannelMoves;
    work_[aligned ? Work::AlignedMoves : kind] += output.tiled();
    if (aligned) return;
    work_[Work::Ops] += 1;
    work_[Work::Strips] += output.strips();
  }

  [[nodiscard]] Work kind_of_elements(const Node& node) const {
    if (node.op == "Gelu") {
      const std::string_view writer = op_of(node.inputs[0]);
      return writer == "Conv" || writer == "Add" ? Work::TableElements : Work::LoneGeluElements;
    }
    if (kTableOps.contains(node.op)) return Work::TableElements;
    if (!kCheapOps.contains(node.op)) return Work::SlowElements;
    const auto is_spread = [&](TensorId id) {
      return element_count(shape(id)) > 1 && (is_known(id) || shape(id) != shape(node.outputs[0]));
    };
    return std::ranges::any_of(reads_of(node), is_spread) ? Work::BroadcastElements
                                                          : Work::CheapElements;
  }

  const Graph& graph_;
  double vtcm_megabytes_;
  Precision precision_;
  std::unordered_map<TensorId, Made> made_;
  std::unordered_set<TensorId> counted_inputs_;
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
