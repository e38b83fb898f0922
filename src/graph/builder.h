// A Builder appends ops to a graph. It knows each op's output shape, and never writes the same op
// twice.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "graph/slice_offsets.h"
#include "graph/weights.h"

namespace wavefold {

/// Part of every new name: `<source layer>/wf_<op>_<number>`.
inline constexpr std::string_view kNewNameMark = "/wf_";

/// The name of the user's layer that `name` comes from, without any suffix that a Builder added.
std::string source_layer(const std::string& name);

/// The names in `graph` that a Builder might otherwise make again.
std::unordered_set<std::string> marked_names(const Graph& graph);

class Builder {
 public:
  explicit Builder(Graph& graph, std::unordered_set<std::string> taken_names = {})
      : graph_(graph), taken_names_(std::move(taken_names)) {}

  /// New nodes are credited to, and named after, this layer.
  void set_layer(std::string layer) { layer_ = std::move(layer); }
  [[nodiscard]] const std::string& layer() const { return layer_; }

  /// The guard sees each op before the op is written, and may change the op's inputs.
  void set_guard(std::function<void(Builder&, Node&)> guard) { guard_ = std::move(guard); }

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] Index opset() const { return graph_.opset; }
  [[nodiscard]] Shape shape(TensorId id) const { return *graph_.tensors.at(id).shape; }
  [[nodiscard]] Index size(TensorId id, Index axis) const {
    return graph_.tensors.at(id).shape->at(axis);
  }
  [[nodiscard]] ElementType type(TensorId id) const { return graph_.tensors.at(id).type; }
  [[nodiscard]] std::optional<Quantization> quantization(TensorId id) const {
    return graph_.tensors[id].quantization;
  }
  [[nodiscard]] bool is_plain_constant(TensorId id) const {
    return graph_.tensors[id].data && !quantization(id);
  }
  /// The values of a constant that is not quantized.
  [[nodiscard]] std::vector<float> values(TensorId id) const {
    return to_floats({.type = type(id), .data = graph_.tensors[id].data});
  }

  [[nodiscard]] const SliceOffsets& offsets() const { return offsets_; }

  /// The node that this builder wrote `id` with, looking through its Q and DQ. Null if none.
  [[nodiscard]] const Node* producer(TensorId id) const;
  /// The integer tensor that a dequantized tensor of this builder came from.
  [[nodiscard]] TensorId stored(TensorId id) const;

  /// A tensor with no producer, which stands in for an input when part of a graph is costed.
  TensorId placeholder(ElementType type, Shape shape, const std::optional<Quantization>& grid) {
    const TensorId id = tensor("placeholder", type, std::move(shape));
    graph_.tensors[id].quantization = grid;
    return id;
  }
  TensorId integers(std::vector<Index> values);
  /// The weights as a tensor of `type`, through a DequantizeLinear or a Cast if they are stored in
  /// another type.
  TensorId constant(const Weights& weights, ElementType type);

  /// A scalar zero with the type and the quantization grid of `x`.
  TensorId zero_like(TensorId x);

  TensorId shape_of(TensorId x);
  /// Writes `a < b`. One of the operands must be a scalar.
  TensorId less(TensorId a, TensorId b);
  TensorId cast(TensorId x, ElementType to);
  /// Writes one op, whose output has the type of the input at `first_value` and is quantized to
  /// `grid` if there is one.
  TensorId compute(Node node, Shape shape, const std::optional<Quantization>& grid = std::nullopt);
  TensorId quantize(TensorId x, const Quantization& grid);
  /// One QuantizeLinear or DequantizeLinear.
  TensorId convert(const std::string& op, TensorId x, const Quantization& grid, ElementType to);

  // The ops below only move data, so each keeps its input's scale and zero point. Each writes no
  // node if the result would equal the input.
  TensorId slice(TensorId x, Index axis, Index begin, Index end);
  TensorId pad(TensorId x, Index axis, Index before, Index after,
               const std::string& mode = "constant", TensorId value = kNoTensor);
  TensorId concat(const std::vector<TensorId>& parts, Index axis);
  TensorId where(TensorId mask, TensorId x, TensorId otherwise);
  TensorId reshape(TensorId x, const Shape& shape);
  TensorId transpose(TensorId x, const Shape& permutation);

  TensorId concat(const std::vector<TensorId>& parts, Index axis,
                  const std::optional<Quantization>& grid);
  /// A ReduceMean or the like that keeps its axes, spelled for the graph's opset.
  TensorId reduce(const std::string& op, TensorId x, const Shape& axes,
                  const std::optional<Quantization>& grid);

 protected:
  TensorId tensor(std::string_view kind, ElementType type, Shape shape);
  TensorId emit(Node node, ElementType type, Shape shape);
  /// Records the offsets within a tile of the output of a node that is already in the graph.
  void follow(const Node& node) { offsets_.follow(graph_, node); }
  /// Forgets the ops written so far, so that later ops do not reuse them.
  void start_afresh() {
    written_.clear();
    node_of_.clear();
  }

 private:
  std::string new_name(std::string_view kind);
  TensorId stored_constant(const Weights& weights);

  Graph& graph_;
  std::unordered_set<std::string> taken_names_;
  std::string layer_;
  Index names_made_ = 0;
  std::unordered_map<std::string, TensorId> written_;
  std::unordered_map<TensorId, std::size_t> node_of_;
  SliceOffsets offsets_;
  std::function<void(Builder&, Node&)> guard_;
};

}  // namespace wavefold
