// Shows the values of a float graph's tensors on the calibration samples.
#pragma once

#include "graph/graph.h"
#include "wavefold/quantize.h"

namespace wavefold {

/// Collects tensors to observe, and runs the samples once to pass their values to callbacks.
class Observer {
 public:
  using Look = std::function<void(std::span<const float>)>;

  Observer(const Graph& graph, const SampleRunner& samples) : graph_(graph), samples_(samples) {}

  /// `bytes` is the memory that the tensor and its callback need.
  void add(TensorId id, Index bytes, Look look);
  /// Like `add` for a callback that needs no memory, but runs as soon as the observer is full.
  void watch(TensorId id, Look look);
  [[nodiscard]] bool is_full() const;
  void run();

 private:
  void show(const std::vector<Bytes>& outputs) const;

  const Graph& graph_;
  const SampleRunner& samples_;
  std::map<TensorId, std::vector<Look>> looks_;
  Index bytes_ = 0;
};

}  // namespace wavefold
