// Follows signals through a graph, node by node. The handlers of each family of ops call it.
#pragma once

#include <map>
#include <tuple>

#include "timeline/axes.h"
#include "timeline/region.h"

namespace wavefold {

/// Why a node cannot be part of a region. None when it can.
using Refused = std::optional<std::string>;
inline constexpr std::nullopt_t kAccepted = std::nullopt;

class Tracer {
 public:
  Tracer(const Graph& source, const Links& source_links, std::vector<bool> left_alone);

  const Graph& graph;
  const Links& links;

  /// `node` must be an element of `graph.nodes`, not a copy.
  [[nodiscard]] bool is_left_alone(const Node& node) const {
    return left_alone_[&node - graph.nodes.data()];
  }
  /// The tensor's axes, if it holds a signal or flows into a convolution.
  [[nodiscard]] std::optional<Axes> axes_of(TensorId id) const;
  [[nodiscard]] bool holds_signal(TensorId id) const;
  /// The signal, of any length, that a node of the current region wrote into the tensor.
  [[nodiscard]] std::optional<SignalId> written_signal(TensorId id) const;
  [[nodiscard]] const Shape& shape(TensorId id) const { return *graph.tensors[id].shape; }
  [[nodiscard]] Signal signal(SignalId id) const { return traced_.signals[id]; }

  /// The tensor as a signal. A tensor from outside the region becomes one of the region's entries.
  SignalId read(TensorId id, Axes axes);
  /// Reads a tensor as broadcasting sees it: with leading axes of size 1 added.
  SignalId read(TensorId id, Axes axes, const Shape& broadcast_shape);
  /// Records that a step reads the tensor itself, so a region that writes the tensor must make it
  /// an exit.
  TensorId read_tensor(TensorId id);

  SignalId add_step(Operation operation, std::vector<SignalId> inputs, Signal output);
  /// The grid that every reader of the tensor rounds it to.
  [[nodiscard]] std::optional<Quantization> rounding_after(TensorId id) const;
  /// The signal that `id` would hold, on the grid from `rounding_after`.
  [[nodiscard]] Signal computed_signal(TensorId id, Axes axes) const;
  /// Records that the tensor holds the signal.
  void write(TensorId id, SignalId signal, Axes axes);
  void write_same(TensorId id, SignalId signal, TensorId like);
  /// Adds a step that computes new values into the tensor.
  void compute(TensorId id, Axes axes, Operation operation, std::vector<SignalId> inputs);
  /// Adds a step that only moves its input's values into the tensor.
  void move(TensorId id, Axes axes, Operation operation, SignalId input);
  /// Adds to the region the other nodes of a pattern whose result the current node has written.
  void absorb(const std::vector<std::int32_t>& nodes);

  void mark_transposed(SignalId id) { traced_.signals[id].is_transposed = true; }
  void hint(TensorId id, Axes axes) { hints_[id] = axes; }
  [[nodiscard]] bool is_absorbed(std::int32_t node) const { return owner_[node] >= 0; }
  void begin(std::int32_t node);
  /// Ends the current node without adding it to a region.
  void pass_over();

  /// The connected parts that hold a Conv or ConvTranspose.
  std::vector<Region> regions() &&;

 private:
  struct Reading {
    SignalId signal;
    Axes axes;
  };

  [[nodiscard]] std::optional<Port> exit_at(TensorId id) const;

  std::vector<bool> left_alone_;
  Region traced_;
  std::vector<std::optional<Reading>> readings_;
  std::vector<std::optional<Axes>> hints_;
  std::vector<bool> escapes_;
  std::vector<SignalId> owner_;  // For each node that was taken in, a signal of its region.
  // For each tensor, its generation: how many region borders lie upstream. A region holds only one
  // generation, so a region's output can never feed back into the same region.
  std::vector<Index> generations_;
  std::map<std::tuple<TensorId, Index, Index, Index>, SignalId> entries_;
  std::int32_t node_ = -1;
  Index generation_ = 0;
};

}  // namespace wavefold
