#include "quantize/calibrate.h"

#include "graph/passes.h"
#include "quantize/mixer.h"
#include "quantize/observer.h"
#include "quantize/stored.h"

namespace wavefold {
namespace {

std::vector<ValueRange> observe_ranges(const Roles& roles, const MaskedScores& masked,
                                       const SampleRunner& samples) {
  std::vector<ValueRange> seen(roles.graph.tensors.size());
  Observer observer(roles.graph, samples);
  for (TensorId id = 0; id < std::ssize(seen); ++id) {
    if (must_be_seen(roles, id))
      observer.watch(id, [&range = seen[id]](std::span<const float> values) { range.add(values); });
  }
  observer.run();
  masked.adjust(seen);
  return seen;
}

}  // namespace

Calibration calibrate(const Roles& roles, const MaskedScores& masked, const SampleRunner& samples,
                      std::int32_t architecture, const Options& options) {
  const Index nodes = std::ssize(roles.graph.nodes);
  Calibration result{.grids = Grids(roles, observe_ranges(roles, masked, samples), architecture),
                     .has_few_samples = std::vector<bool>(nodes)};
  Observer observer(roles.graph, samples);
  std::map<Index, Mixer> waiting;
  const auto round_waiting = [&] {
    observer.run();
    for (auto& [index, mixer] : waiting) {
      announce(options, "Rounding weights: layer " +
                            std::to_string(roles.layer_of_node[index] + 1) + " of " +
                            std::to_string(roles.layers.size()));
      result.has_few_samples[index] = mixer.has_few_samples();
      result.rounded[index] = in_8_bits(roles, result.grids, index, &mixer);
    }
    waiting.clear();
  };
  for (Index index = 0; index < nodes; ++index) {
    const Node& node = roles.graph.nodes[index];
    if (!has_weights(roles.of_node[index])) continue;
    if (roles.of_node[index] == Role::Norms || !roles.begins_a_layer(index)) {
      result.rounded[index] = in_8_bits(roles, result.grids, index, nullptr);
      continue;
    }
    Mixer& mixer = waiting.try_emplace(index, roles.graph, node).first->second;
    observer.add(node.inputs[0], mixer.bytes(), [&](std::span<const float> input) {
      mixer.observe(input, samples.calibrating_runs);
    });
    if (observer.is_full()) round_waiting();
  }
  round_waiting();
  return result;
}

}  // namespace wavefold
