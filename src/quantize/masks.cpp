#include "quantize/masks.h"

#include <algorithm>
#include <cmath>

#include "graph/builder.h"
#include "padded/scores.h"
#include "quantize/observer.h"
#include "quantize/scores.h"

namespace wavefold {
namespace {

/// A constant input of a node, which holds a mask's huge number.
struct Fill {
  Index node;
  std::size_t position;
  /// From the constant to the Softmax. A factor's sign is unknown, since its switch may be 1 or -1.
  float gain;
  bool is_factor;

  [[nodiscard]] bool hides(float value) const {
    return (is_factor ? std::abs(value) : gain > 0 ? -value : value) > kHides;
  }
};

class MaskFinder {
 public:
  MaskFinder(const Graph& graph, const SampleRunner& samples)
      : roles(graph), scores(roles), is_masked(graph.tensors.size()), samples_(samples) {
    for (const TensorId id : graph.inputs) is_masked[id] = scores.gains[id] != 0 && is_added(id);
    for (Index index = 0; index < std::ssize(graph.nodes); ++index) {
      if (roles.of_node[index] != Role::Stays || is_op(graph.nodes[index], "Cast")) visit(index);
    }
    if (std::ranges::count(is_masked, true) > 0) observe_scores();
  }

  const Roles roles;
  const Scores scores;
  std::vector<Fill> fills;
  std::vector<bool> is_masked;  ///< By tensor.
  float visible_peak = 0;       ///< Of the scores that are not hidden, as the Softmax sees them.
  /// Whether hidden scores are lost in the fill, so that a wholly hidden row has equal weights.
  bool swallows_scores = true;

 private:
  /// Whether an input is combined with other scores, and is not itself what the Softmax is for.
  [[nodiscard]] bool is_added(TensorId id) const {
    return scores.is_near[id] && !scores.is_last[id];
  }

  /// A huge factor makes a mask only from a switch of 0 and 1 or -1. On a signal, it is a gain.
  [[nodiscard]] bool is_switch(TensorId id) const {
    if (!roles.is_real(id)) return false;
    ValueRange seen;
    Observer observer(roles.graph, samples_);
    observer.watch(id, [&](std::span<const float> values) { seen.add(values); });
    observer.run();
    return seen.is_whole && seen.high - seen.low <= 1;
  }

  void visit(Index index) {
    const Node& node = roles.graph.nodes[index];
    const TensorId output = node.outputs[0];
    if (!roles.is_real(output) || is_constant(roles.graph, node)) return;
    for (std::size_t position = 0; position < node.inputs.size(); ++position) {
      const TensorId id = node.inputs[position];
      if (!roles.is_real(id)) continue;
      const float gain = gain_through(roles, node, position);
      if (is_masked[id] && gain * scores.gains[output] != 0) is_masked[output] = true;
      if (roles.graph.tensors[id].data) look_for_fill(index, position, gain);
    }
  }

  void look_for_fill(Index index, std::size_t position, float gain) {
    const Node& node = roles.graph.nodes[index];
    const TensorId output = node.outputs[0];
    const bool is_factor = is_op(node, "Mul") && node.inputs.size() == 2;
    const bool is_understood = scores.gains[output] != 0;
    if ((gain == 0 && !is_factor) || (!is_understood && !scores.is_near[output])) return;
    const Fill fill{index, position,
                    (is_factor ? 1 : gain) * (is_understood ? scores.gains[output] : 1), is_factor};
    float least = HUGE_VALF;
    bool hides = false;
    for (const float value : roles.values(node.inputs[position])) {
      if (!fill.hides(value)) continue;
      hides = true;
      least = std::min(least, std::abs(value));
    }
    if (!hides || (is_factor && !is_switch(node.inputs[1 - position]))) return;
    if (!is_understood) {
      throw InputError("'" + source_layer(node.layer) +
                       "' seems to mask a Softmax with a number too large to quantize, and the "
                       "masked values have another use too; export the model with a mask of -100");
    }
    fills.push_back(fill);
    is_masked[output] = true;
    if (least < kSwallowsScores) swallows_scores = false;
  }

  [[nodiscard]] bool meets_a_mask(TensorId id) const {
    return is_masked[id] || std::ranges::any_of(roles.links.readers[id], [&](std::int32_t reader) {
             const TensorId output = roles.graph.nodes[reader].outputs[0];
             return output != kNoTensor && is_masked[output];
           });
  }

  void observe_scores() {
    Observer observer(roles.graph, samples_);
    for (TensorId id = 0; id < std::ssize(is_masked); ++id) {
      const float gain = scores.gains[id];
      if (gain == 0 || roles.graph.tensors[id].data || !meets_a_mask(id)) continue;
      const bool is_input = roles.links.producer[id] < 0;
      observer.watch(id, [this, id, gain, is_input](std::span<const float> values) {
        for (const float value : values) {
          const float score = value * gain;
          // A mask may have been scaled down on its way, as by one over the root of the head size.
          constexpr float kMostScaledDown = 16;
          if (std::isfinite(score) && (!is_masked[id] || score > -kHides / kMostScaledDown)) {
            visible_peak = std::max(visible_peak, std::abs(score));
          } else if (is_input && std::abs(value) < kSwallowsScores) {
            swallows_scores = false;
          }
        }
      });
    }
    observer.run();
  }

  const SampleRunner& samples_;
};

}  // namespace

void MaskedScores::adjust(std::vector<ValueRange>& seen) const {
  for (const auto& [id, value] : hidden) (value < 0 ? seen[id].low : seen[id].high) = value;
}

MaskedScores moderate_masks(Graph& graph, const SampleRunner& samples) {
  // A score this far below another gets a weight of less than one 16-bit step.
  constexpr float kVanishes = 16;
  const MaskFinder found(graph, samples);
  // This much brings the highest score below the lowest, also on louder inputs.
  const float depth = std::ceil((2 * kHeadroomIn16Bits * found.visible_peak) + kVanishes);
  // Scores that a mask swallows become equal by saturating, so the mask must reach past the end of
  // the last grid, whose range can be four times what was asked for. Other hidden scores must not.
  const float mask = -depth * (found.swallows_scores ? 6 : 1);
  const float last = -depth * (found.swallows_scores ? 1 : 2);
  MaskedScores masked;
  for (TensorId id = 0; id < std::ssize(found.is_masked); ++id) {
    if (found.is_masked[id])
      masked.hidden[id] = (found.scores.is_last[id] ? last : mask) / found.scores.gains[id];
  }

  Builder builder(graph, marked_names(graph));
  for (const Fill& fill : found.fills) {
    Node& node = graph.nodes[fill.node];
    const TensorId id = node.inputs[fill.position];
    std::vector<float> values = builder.values(id);
    for (float& value : values) {
      if (fill.hides(value))
        value = std::copysign(std::min(std::abs(value), std::abs(mask / fill.gain)), value);
    }
    builder.set_layer(node.layer);
    node.inputs[fill.position] =
        builder.constant(float_weights(std::move(values), builder.shape(id)), ElementType::Float32);
  }
  return masked;
}

}  // namespace wavefold
