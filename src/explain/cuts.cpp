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

/// Whether the op only links other ops, and so belongs to a chain only if more of the chain
/// follows.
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

struct ConvChain {
  TensorId input = kNoTensor;
  Shape shape;  ///< With 1 for the length.
  std::vector<std::int32_t> nodes;
  Index convs = 0;
  bool runs_down = false;  ///< Time runs down the height (Hx1).
  double macs_per_sample = 0;
  double lowest_rate = 1;
};

class Finder {
 public:
  explicit Finder(const Graph& graph)
      : graph_(graph),
        links_(graph),
        chain_of_(graph.tensors.size(), -1),
        rate_(graph.tensors.size(), 1),
        member_of_(graph.nodes.size(), -1) {}

  std::vector<Cut> run() {
    for (std::int32_t index = 0; index < std::ssize(graph_.nodes); ++index) visit(index);
    std::vector<Cut> cuts;
    std::int32_t largest = 0;
    Index most = -1;
    for (std::int32_t chain = 0; chain < std::ssize(chains_); ++chain) {
      Cut cut = cut_of(chain);
      if (cut.outputs.empty()) continue;
      if (std::exchange(most, std::max(most, cut.macs)) < cut.macs) largest = chain;
      cuts.push_back(std::move(cut));
    }
    std::ranges::stable_sort(cuts, std::greater<>(), &Cut::macs);
    if (!cuts.empty()) cuts[0].is_side_branch = convs_after(largest) >= cuts[0].convs;
    return cuts;
  }

 private:
  [[nodiscard]] NodeView view(std::int32_t index) const { return {graph_, links_, index}; }

  /// The one chain that all of a node's signals belong to, or -1. Fixed tensors go with any chain.
  [[nodiscard]] std::int32_t shared_chain(const Node& node) const {
    std::int32_t chain = -1;
    for (const TensorId id : node.inputs) {
      if (id == kNoTensor || (chain_of_[id] < 0 && graph_.tensors[id].shape)) continue;
      if (chain_of_[id] < 0 || (chain >= 0 && chain != chain_of_[id])) return -1;
      chain = chain_of_[id];
    }
    return chain;
  }

  std::int32_t start_chain(const NodeView& conv, const Shape& weight) {
    const TensorId input = conv.node().inputs[0];
    Shape shape(weight.size(), 1);
    const Index groups = std::clamp<Index>(attribute<Index>(conv.node(), "group", 1), 1, 1'000'000);
    shape[1] = conv.is("Conv") ? weight[1] * groups : weight[0];
    chains_.push_back({.input = input, .shape = std::move(shape)});
    return chain_of_[input] = static_cast<std::int32_t>(chains_.size() - 1);
  }

  void visit(std::int32_t index) {
    const NodeView node = view(index);
    const Shape* weight = signal_weight(node);
    const TensorId first = input_at(node.node(), 0);
    const bool follows_signals =
        node.is_conv() ? weight != nullptr : op_of(node.node()).family != Family::Unknown;
    if (first == kNoTensor || !follows_signals) return;
    std::int32_t id = shared_chain(node.node());
    if (id < 0 && weight != nullptr && chain_of_[first] < 0 && !graph_.tensors[first].shape) {
      id = start_chain(node, *weight);
    }
    if (id < 0) return;
    ConvChain& chain = chains_[id];
    const auto signal = std::ranges::find_if(
        node.node().inputs, [&](TensorId input) { return input >= 0 && chain_of_[input] == id; });
    double rate = rate_[*signal];
    const auto stride = static_cast<double>(node.stride());
    if (!node.is("ConvTranspose")) rate /= stride;
    if (weight != nullptr) {
      ++chain.convs;
      chain.macs_per_sample += rate * static_cast<double>(element_count(*weight));
      chain.runs_down = chain.runs_down || (weight->size() == 4 && (*weight)[2] > 1);
    }
    if (node.is("ConvTranspose")) rate *= stride;
    chain.lowest_rate = std::min(chain.lowest_rate, rate);
    chain.nodes.push_back(index);
    member_of_[index] = id;
    for (const TensorId output : node.node().outputs) {
      if (output == kNoTensor) continue;
      chain_of_[output] = id;
      rate_[output] = rate;
    }
  }

  /// How many of a tensor's readers are in a chain.
  [[nodiscard]] Index readers_in(std::int32_t chain, TensorId id) const {
    if (id == kNoTensor) return 0;
    return std::ranges::count_if(links_.readers[id],
                                 [&](std::int32_t reader) { return member_of_[reader] == chain; });
  }

  [[nodiscard]] bool leaves(std::int32_t chain, TensorId id) const {
    if (id == kNoTensor) return false;
    // A node that reads only a tensor's shape does not need the tensor.
    return links_.is_output[id] || std::ranges::any_of(links_.readers[id], [&](std::int32_t at) {
             return member_of_[at] != chain && !view(at).is("Shape");
           });
  }

  [[nodiscard]] Index convs_after(std::int32_t chain) const {
    std::vector<bool> is_reached(graph_.tensors.size());
    Index convs = 0;
    for (std::int32_t index = 0; index < std::ssize(graph_.nodes); ++index) {
      const Node& node = graph_.nodes[index];
      const bool is_inside = member_of_[index] == chain;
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
    const ConvChain& chain = chains_[id];
    const double length = std::min(std::ceil(kWindow / chain.lowest_rate), kLargest);
    Cut cut{.input = graph_.tensors[chain.input].name,
            .shape = chain.shape,
            .first_layer = view(chain.nodes.front()).layer(),
            .convs = chain.convs,
            .macs = std::llround(std::fmin(chain.macs_per_sample * length, kLargest))};
    cut.shape[chain.runs_down && cut.shape.size() == 4 ? 2 : cut.shape.size() - 1] =
        std::llround(length);
    for (auto index = chain.nodes.rbegin(); index != chain.nodes.rend(); ++index) {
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
  std::vector<ConvChain> chains_;
  std::vector<std::int32_t> chain_of_;   ///< By tensor.
  std::vector<double> rate_;             ///< By tensor: samples per sample of its chain's input.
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
