#include "explain/cuts.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "explain/nodes.h"
#include "graph/ops.h"

namespace wavefold {
namespace {

constexpr double kWindow = 64;
constexpr double kLargest = 1e15;

/// Such an op belongs to a part only if more of the part follows it.
bool only_links(const Node& node) {
  const Family family = op_of(node).family;
  return family == Family::MatMul || family == Family::Reshape || family == Family::Transpose ||
         (family == Family::Conversion && node.op != "Cast");
}

/// The weight of a conv along one axis, or null.
const Shape* signal_weight(const NodeView& node) {
  const Shape* weight = node.is_conv() ? node.input_shape(1) : nullptr;
  if (weight == nullptr || weight->size() == 3) return weight;
  return weight->size() == 4 && std::min((*weight)[2], (*weight)[3]) == 1 ? weight : nullptr;
}

struct Part {
  TensorId input = kNoTensor;
  Shape shape;  ///< With 1 for the length.
  std::vector<std::int32_t> nodes;
  Index convs = 0;
  bool runs_down = false;  ///< Hx1.
  double macs_per_sample = 0;
  double lowest_rate = 1;
};

class Finder {
 public:
  explicit Finder(const Graph& graph)
      : graph_(graph),
        links_(graph),
        part_of_(graph.tensors.size(), -1),
        rate_(graph.tensors.size(), 1),
        member_of_(graph.nodes.size(), -1) {}

  std::vector<Cut> run() {
    for (std::int32_t index = 0; index < std::ssize(graph_.nodes); ++index) visit(index);
    std::vector<Cut> cuts;
    std::int32_t largest = 0;
    Index most = -1;
    for (std::int32_t part = 0; part < std::ssize(parts_); ++part) {
      Cut cut = cut_of(part);
      if (cut.outputs.empty()) continue;
      if (std::exchange(most, std::max(most, cut.macs)) < cut.macs) largest = part;
      cuts.push_back(std::move(cut));
    }
    std::ranges::stable_sort(cuts, std::greater<>(), &Cut::macs);
    if (!cuts.empty()) cuts[0].is_side_branch = convs_after(largest) >= cuts[0].convs;
    return cuts;
  }

 private:
  [[nodiscard]] NodeView view(std::int32_t index) const { return {graph_, links_, index}; }

  /// The one part that all of a node's signals belong to, or -1. Fixed tensors go with any part.
  [[nodiscard]] std::int32_t shared_part(const Node& node) const {
    std::int32_t part = -1;
    for (const TensorId id : node.inputs) {
      if (id == kNoTensor || (part_of_[id] < 0 && graph_.tensors[id].shape)) continue;
      if (part_of_[id] < 0 || (part >= 0 && part != part_of_[id])) return -1;
      part = part_of_[id];
    }
    return part;
  }

  std::int32_t start_part(const NodeView& conv, const Shape& weight) {
    const TensorId input = conv.node().inputs[0];
    Shape shape(weight.size(), 1);
    const Index groups = std::clamp<Index>(attribute<Index>(conv.node(), "group", 1), 1, 1'000'000);
    shape[1] = conv.is("Conv") ? weight[1] * groups : weight[0];
    parts_.push_back({.input = input, .shape = std::move(shape)});
    return part_of_[input] = static_cast<std::int32_t>(parts_.size() - 1);
  }

  void visit(std::int32_t index) {
    const NodeView node = view(index);
    const Shape* weight = signal_weight(node);
    const TensorId first = input_at(node.node(), 0);
    const bool follows_signals =
        node.is_conv() ? weight != nullptr : op_of(node.node()).family != Family::Unknown;
    if (first == kNoTensor || !follows_signals) return;
    std::int32_t id = shared_part(node.node());
    if (id < 0 && weight != nullptr && part_of_[first] < 0 && !graph_.tensors[first].shape) {
      id = start_part(node, *weight);
    }
    if (id < 0) return;
    Part& part = parts_[id];
    const auto signal = std::ranges::find_if(
        node.node().inputs, [&](TensorId input) { return input >= 0 && part_of_[input] == id; });
    double rate = rate_[*signal];
    const auto stride = static_cast<double>(node.stride());
    if (!node.is("ConvTranspose")) rate /= stride;
    if (weight != nullptr) {
      ++part.convs;
      part.macs_per_sample += rate * static_cast<double>(element_count(*weight));
      part.runs_down = part.runs_down || (weight->size() == 4 && (*weight)[2] > 1);
    }
    if (node.is("ConvTranspose")) rate *= stride;
    part.lowest_rate = std::min(part.lowest_rate, rate);
    part.nodes.push_back(index);
    member_of_[index] = id;
    for (const TensorId output : node.node().outputs) {
      if (output == kNoTensor) continue;
      part_of_[output] = id;
      rate_[output] = rate;
    }
  }

  /// How many of a tensor's readers are in a part.
  [[nodiscard]] Index readers_in(std::int32_t part, TensorId id) const {
    if (id == kNoTensor) return 0;
    return std::ranges::count_if(links_.readers[id],
                                 [&](std::int32_t reader) { return member_of_[reader] == part; });
  }

  [[nodiscard]] bool leaves(std::int32_t part, TensorId id) const {
    if (id == kNoTensor) return false;
    // Whoever reads only a tensor's shape does not need the tensor.
    return links_.is_output[id] || std::ranges::any_of(links_.readers[id], [&](std::int32_t at) {
             return member_of_[at] != part && !view(at).is("Shape");
           });
  }

  [[nodiscard]] Index convs_after(std::int32_t part) const {
    std::vector<bool> is_reached(graph_.tensors.size());
    Index convs = 0;
    for (std::int32_t index = 0; index < std::ssize(graph_.nodes); ++index) {
      const Node& node = graph_.nodes[index];
      const bool is_inside = member_of_[index] == part;
      const auto reached = [&](TensorId id) { return is_reached[id]; };
      if (!is_inside && std::ranges::none_of(reads_of(node), reached)) continue;
      convs += !is_inside && view(index).is_conv() ? 1 : 0;
      for (const TensorId id : node.outputs) {
        if (id != kNoTensor) is_reached[id] = true;
      }
    }
    return convs;
  }

  Cut cut_of(std::int32_t id) {
    const Part& part = parts_[id];
    const double length = std::min(std::ceil(kWindow / part.lowest_rate), kLargest);
    Cut cut{.input = graph_.tensors[part.input].name,
            .shape = part.shape,
            .first_layer = view(part.nodes.front()).layer(),
            .convs = part.convs,
            .macs = std::llround(std::fmin(part.macs_per_sample * length, kLargest))};
    cut.shape[part.runs_down && cut.shape.size() == 4 ? 2 : cut.shape.size() - 1] =
        std::llround(length);
    for (auto index = part.nodes.rbegin(); index != part.nodes.rend(); ++index) {
      const NodeView node = view(*index);
      const auto read_inside = [&](TensorId output) { return readers_in(id, output) > 0; };
      if (only_links(node.node()) && std::ranges::none_of(node.node().outputs, read_inside)) {
        member_of_[*index] = -1;
        continue;
      }
      if (cut.last_layer.empty()) cut.last_layer = node.layer();
      for (const TensorId output : node.node().outputs) {
        if (leaves(id, output)) cut.outputs.push_back(graph_.tensors[output].name);
      }
    }
    std::ranges::reverse(cut.outputs);
    return cut;
  }

  const Graph& graph_;
  Links links_;
  std::vector<Part> parts_;
  std::vector<std::int32_t> part_of_;    ///< By tensor.
  std::vector<double> rate_;             ///< By tensor: its samples for one of its part's input.
  std::vector<std::int32_t> member_of_;  ///< By node.
};

}  // namespace

std::vector<Cut> convolution_cuts(const Graph& graph) { return Finder(graph).run(); }

Index known_macs(const Graph& graph) {
  Index total = 0;
  for (const Node& node : graph.nodes) total += macs(graph, node);
  return total;
}

}  // namespace wavefold
