#include "quantize/calibrate.h"

#include <algorithm>

#include "graph/passes.h"
#include "quantize/mixer.h"
#include "quantize/stored.h"

namespace wavefold {
namespace {

// A large graph is observed in several passes, each of which holds about this many bytes.
constexpr Index kBytesInAPass = Index{1} << 29;

/// Collects tensors to observe, and runs the samples once to pass their values to callbacks.
class Pass {
 public:
  using Look = std::function<void(std::span<const float>)>;

  Pass(const Graph& graph, const SampleRunner& samples) : graph_(graph), samples_(samples) {}

  void add(TensorId id, Index bytes, Look look) {
    looks_[id].push_back(std::move(look));
    bytes_ += bytes;
  }
  [[nodiscard]] bool is_full() const { return bytes_ >= kBytesInAPass; }

  void run() {
    if (looks_.empty()) return;
    Graph probe = graph_;
    probe.outputs.clear();
    for (const auto& [id, looks] : looks_) probe.outputs.push_back(id);
    remove_dead_nodes(probe);
    const auto session = samples_.open(std::make_shared<const Graph>(std::move(probe)));
    for (Index run = 0; run < samples_.calibrating_runs; ++run) show(session(run));
    looks_.clear();
    bytes_ = 0;
  }

 private:
  void show(const std::vector<Bytes>& outputs) const {
    std::size_t position = 0;
    for (const auto& [id, looks] : looks_) {
      const auto bytes = outputs.at(position++).view;
      const std::span values(reinterpret_cast<const float*>(bytes.data()),
                             bytes.size() / sizeof(float));
      const Tensor& tensor = graph_.tensors[id];
      if (std::ssize(values) != element_count(*tensor.shape)) {
        throw InputError("the model states the shape " + to_string(*tensor.shape) + " for '" +
                         tensor.name + "', but a sample gives another; export it again");
      }
      for (const Look& look : looks) look(values);
    }
  }

  const Graph& graph_;
  const SampleRunner& samples_;
  std::map<TensorId, std::vector<Look>> looks_;
  Index bytes_ = 0;
};

std::vector<ValueRange> observe_ranges(const Roles& roles, const SampleRunner& samples) {
  std::vector<ValueRange> seen(roles.graph.tensors.size());
  Pass pass(roles.graph, samples);
  for (TensorId id = 0; id < std::ssize(seen); ++id) {
    if (!must_be_seen(roles, id)) continue;
    pass.add(id, element_count(*roles.graph.tensors[id].shape) * Index{sizeof(float)},
             [&range = seen[id]](std::span<const float> values) { range.add(values); });
    if (pass.is_full()) pass.run();
  }
  pass.run();
  return seen;
}

}  // namespace

Calibration calibrate(const Roles& roles, const SampleRunner& samples, std::int32_t architecture,
                      const Options& options) {
  announce(options, "Calibrating");
  const Index nodes = std::ssize(roles.graph.nodes);
  Calibration result{.grids = Grids(roles, observe_ranges(roles, samples), architecture),
                     .has_few_samples = std::vector<bool>(nodes)};
  Pass pass(roles.graph, samples);
  std::map<Index, Mixer> waiting;
  const auto round_waiting = [&] {
    pass.run();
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
    pass.add(node.inputs[0], mixer.bytes(),
             [&](std::span<const float> input) { mixer.observe(input, samples.calibrating_runs); });
    if (pass.is_full()) round_waiting();
  }
  round_waiting();
  return result;
}

}  // namespace wavefold
