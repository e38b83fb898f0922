// The questions that a report asks about a node of the user's graph.
#pragma once

#include "graph/builder.h"
#include "htp/schematic.h"

namespace wavefold {

/// Whether wavefold wrote the node.
bool is_rewritten(const Node& node);

class NodeView {
 public:
  NodeView(const Graph& graph, const Links& links, std::int32_t index)
      : graph_(&graph), links_(&links), index_(index) {}

  [[nodiscard]] const Node& node() const { return graph_->nodes[index_]; }
  [[nodiscard]] bool is(std::string_view op) const { return is_op(node(), op); }
  [[nodiscard]] bool is_conv() const { return is("Conv") || is("ConvTranspose"); }
  [[nodiscard]] bool is_elementwise() const;

  /// Whether the node only prepares a weight.
  [[nodiscard]] bool is_constant() const;
  [[nodiscard]] bool is_rewritten() const { return wavefold::is_rewritten(node()); }
  /// The user's layer, also in a model that wavefold wrote. A QuantizeLinear or DequantizeLinear
  /// belongs to the layer that it serves.
  [[nodiscard]] std::string layer() const;

  /// Null when unknown.
  [[nodiscard]] const Shape* input_shape(std::size_t position) const;
  [[nodiscard]] const Shape* output_shape() const;
  /// The output, taken as channel-first with one or two spatial axes.
  [[nodiscard]] std::optional<Dims> channel_last_dims() const;

  /// A conv's kernel size, stride and dilation, each as the product over the spatial axes.
  [[nodiscard]] Index kernel() const;
  [[nodiscard]] Index stride() const;
  [[nodiscard]] Index dilation() const;
  /// The samples that a centred conv reads on each side.
  [[nodiscard]] Index halo() const { return dilation() * (kernel() - 1) / 2; }
  [[nodiscard]] bool folds_by_itself() const;

  /// The multiply-accumulates, without those on the zeros in weights that wavefold built.
  [[nodiscard]] Index useful_macs() const;
  [[nodiscard]] bool steps_backwards() const;

  /// The neighbouring nodes, skipping QuantizeLinear and DequantizeLinear.
  [[nodiscard]] std::optional<NodeView> producer(std::size_t position) const;
  [[nodiscard]] std::optional<NodeView> first_reader() const;

 private:
  [[nodiscard]] const Tensor* input(std::size_t position) const;
  [[nodiscard]] bool is_quantization() const;
  [[nodiscard]] double nonzero_share_of_weights() const;

  const Graph* graph_;
  const Links* links_;
  std::int32_t index_;
};

}  // namespace wavefold
