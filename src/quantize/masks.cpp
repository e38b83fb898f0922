#include "quantize/masks.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "graph/builder.h"
#include "quantize/observer.h"

namespace wavefold {
namespace {

// Models hide a score with -1e4 or less. A value below this one counts as hidden.
constexpr float kHidden = -5000;

/// Whether a very low value in this input stays very low in the output.
bool passes_a_mask(const Node& node, std::size_t position) {
  if (is_op(node, "Where")) return position > 0;
  return is_one_of(node, {"Add", "Concat"}) ||
         (position == 0 && is_one_of(node, {"Cast", "Expand", "Identity", "Reshape", "Slice",
                                            "Squeeze", "Tile", "Transpose", "Unsqueeze"}));
}

/// For each tensor, whether it is only added to, or chosen among, the inputs of Softmaxes.
std::vector<bool> find_scores(const Roles& roles) {
  std::vector<bool> has_other_use = roles.links.is_output;
  std::vector<bool> is_score(has_other_use.size());
  for (const Node& node : std::views::reverse(roles.graph.nodes)) {
    if (is_constant(roles.graph, node)) continue;
    for (const TensorId id : node.captures) has_other_use[id] = true;
    const TensorId output = node.outputs.empty() ? kNoTensor : node.outputs[0];
    const bool writes_score = roles.is_real(output) && is_score[output] && !has_other_use[output];
    for (std::size_t position = 0; position < node.inputs.size(); ++position) {
      const TensorId id = node.inputs[position];
      if (!roles.is_real(id)) continue;
      const bool leads_on =
          is_op(node, "Softmax") || (writes_score && passes_a_mask(node, position));
      (leads_on ? is_score : has_other_use)[id] = true;
    }
  }
  for (std::size_t id = 0; id < is_score.size(); ++id)
    is_score[id] = is_score[id] && !has_other_use[id];
  return is_score;
}

class MaskFinder {
 public:
  MaskFinder(const Graph& graph, const SampleRunner& samples)
      : roles_(graph), samples_(samples), is_score_(find_scores(roles_)) {
    find_fills();
    find_masked();
  }

  /// A constant input of a node, which holds a mask's huge number.
  struct Fill {
    Index node;
    std::size_t position;
  };
  std::vector<Fill> fills;
  std::vector<bool> is_masked;  ///< By tensor.

  /// The largest magnitude of any score that is not hidden.
  [[nodiscard]] float visible_peak() const {
    float peak = 0;
    Observer observer(roles_.graph, samples_);
    for (TensorId id = 0; id < std::ssize(is_score_); ++id) {
      if (!is_score_[id] || roles_.graph.tensors[id].data) continue;
      observer.watch(id, [&, id](std::span<const float> values) {
        for (const float value : values) {
          if (std::isfinite(value) && (value > kHidden || !is_masked[id]))
            peak = std::max(peak, std::abs(value));
        }
      });
    }
    observer.run();
    return peak;
  }

 private:
  [[nodiscard]] bool writes_score(const Node& node) const {
    return node.outputs.size() == 1 && roles_.is_real(node.outputs[0]) &&
           is_score_[node.outputs[0]] && !is_constant(roles_.graph, node);
  }

  /// A huge factor makes a mask only from a switch of 0 and 1 or -1. On a signal, it is a gain.
  [[nodiscard]] bool is_switch(TensorId id) const {
    if (!roles_.is_real(id)) return false;
    ValueRange seen;
    Observer observer(roles_.graph, samples_);
    observer.watch(id, [&](std::span<const float> values) { seen.add(values); });
    observer.run();
    return seen.is_whole && seen.high - seen.low <= 1;
  }

  void find_fills() {
    for (Index index = 0; index < std::ssize(roles_.graph.nodes); ++index) {
      const Node& node = roles_.graph.nodes[index];
      if (!writes_score(node)) continue;
      const bool is_product = is_op(node, "Mul") && node.inputs.size() == 2;
      for (std::size_t position = 0; position < node.inputs.size(); ++position) {
        const TensorId id = node.inputs[position];
        if (!(is_product || passes_a_mask(node, position)) || !roles_.is_real(id) ||
            !roles_.graph.tensors[id].data) {
          continue;
        }
        const auto hides = [&](float value) {
          return (is_product ? -std::abs(value) : value) < kHidden;
        };
        if (std::ranges::any_of(roles_.values(id), hides) &&
            (!is_product || is_switch(node.inputs[1 - position]))) {
          fills.push_back({index, position});
        }
      }
    }
  }

  void find_masked() {
    is_masked.resize(is_score_.size());
    for (const TensorId id : roles_.graph.inputs) is_masked[id] = is_score_[id];
    for (const Fill& fill : fills) is_masked[roles_.graph.nodes[fill.node].outputs[0]] = true;
    for (const Node& node : roles_.graph.nodes) {
      const auto carries_mask = [&](TensorId id) { return is_masked[id]; };
      if (writes_score(node) && !is_op(node, "Softmax") &&
          std::ranges::any_of(reads_of(node), carries_mask)) {
        is_masked[node.outputs[0]] = true;
      }
    }
  }

  const Roles roles_;
  const SampleRunner& samples_;
  const std::vector<bool> is_score_;
};

}  // namespace

void MaskedScores::adjust(std::vector<ValueRange>& seen) const {
  for (const TensorId id : tensors) {
    float& low = seen[id].low;
    low = low < kHidden ? fill : std::min(low, fill);
  }
}

MaskedScores raise_masks(Graph& graph, const SampleRunner& samples) {
  // A score this far below another gets a weight of less than one 16-bit step.
  constexpr float kVanishes = 16;
  const MaskFinder found(graph, samples);
  MaskedScores masked;
  for (TensorId id = 0; id < std::ssize(found.is_masked); ++id) {
    if (found.is_masked[id]) masked.tensors.push_back(id);
  }
  if (masked.tensors.empty()) return masked;
  // The fill must bring the highest score below the lowest, also on louder inputs.
  masked.fill = -std::ceil((2 * kHeadroomIn16Bits * found.visible_peak()) + kVanishes);

  Builder builder(graph, marked_names(graph));
  for (const auto [index, position] : found.fills) {
    const TensorId id = graph.nodes[index].inputs[position];
    const bool is_factor = is_op(graph.nodes[index], "Mul");
    std::vector<float> values = builder.values(id);
    for (float& value : values) {
      if (value < kHidden) value = std::max(value, masked.fill);
      if (is_factor && value > -kHidden) value = std::min(value, -masked.fill);
    }
    builder.set_layer(graph.nodes[index].layer);
    const TensorId raised =
        builder.constant({.shape = builder.shape(id),
                          .data = [bytes = to_bytes(std::move(values))] { return Bytes(bytes); },
                          .key = "raised" + std::to_string(id) + (is_factor ? "factor" : "")},
                         ElementType::Float32);
    graph.nodes[index].inputs[position] = raised;
  }
  return masked;
}

}  // namespace wavefold
