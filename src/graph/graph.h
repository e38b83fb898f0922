// Questions about tensors, nodes and graphs.
#pragma once

#include <string_view>

#include "wavefold/wavefold.h"

namespace wavefold {

/// The permutations of a Transpose at rank 4.
inline const Shape kChannelsLast = {0, 2, 3, 1};
inline const Shape kChannelsFirst = {0, 3, 1, 2};

using Index = std::int64_t;

/// Before this opset, Slice, Pad, Clip and Resize have other forms than those that wavefold writes.
inline constexpr Index kOldestOpset = 11;
inline constexpr Index kOpsetWithLayerNorm = 17;
inline constexpr Index kOpsetWithGelu = 20;

/// The QNN provider leaves an op to the CPU if one of its tensors has more axes than this.
inline constexpr Index kHighestRank = 5;
inline constexpr float kLargestFp16 = 65504;

constexpr Index floor_div(Index a, Index b) { return (a / b) - (a % b < 0 ? 1 : 0); }
constexpr Index ceil_div(Index a, Index b) { return -floor_div(-a, b); }
constexpr Index floor_mod(Index a, Index b) { return a - (floor_div(a, b) * b); }
constexpr Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }

/// The size of one element, or 0 for a type that wavefold does not read.
Index element_bytes(ElementType type);
bool is_float(ElementType type);
Index element_count(const Shape& shape);
std::string to_string(const Shape& shape);

/// The attribute, or `fallback` when it is absent or of another type.
template <typename T>
T attribute(const Node& node, std::string_view name, const T& fallback) {
  const auto found = node.attributes.find(name);
  const T* value = found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second);
  return value != nullptr ? *value : fallback;
}

/// The strides, dilations and pads of a convolution or a pool, by spatial axis. A model's
/// attributes are not validated, so missing values take their defaults and all are clamped.
class Slides {
 public:
  Slides(const Node& node, Index axes);

  [[nodiscard]] Index stride(Index axis) const { return strides_[axis]; }
  [[nodiscard]] Index dilation(Index axis) const { return dilations_[axis]; }
  [[nodiscard]] Index pad_before(Index axis) const { return pads_[axis]; }
  [[nodiscard]] Index pad_after(Index axis) const { return pads_[axis + strides_.size()]; }

 private:
  Shape strides_;
  Shape dilations_;
  Shape pads_;
};

/// The node's input at `position`, or kNoTensor if it has no such input.
TensorId input_at(const Node& node, std::size_t position);
/// The position of the input whose type the output has.
inline std::size_t first_value(const Node& node) { return node.op == "Where" ? 1 : 0; }

bool is_op(const Node& node, std::string_view op);
bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops);
bool is_quantize(const Node& node);
bool is_dequantize(const Node& node);

/// Whether the values of all the node's outputs are known.
bool is_constant(const Graph& graph, const Node& node);

/// The tensors that a node reads: its inputs that are present, and its captures.
std::vector<TensorId> reads_of(const Node& node);

/// Multiply-accumulates of a Conv, ConvTranspose, MatMul or Gemm with known shapes. Otherwise 0.
Index macs(const Graph& graph, const Node& node);

/// Which node writes each tensor, and which read it.
struct Links {
  explicit Links(const Graph& graph);

  std::vector<std::int32_t> producer;  ///< -1 for an input or an initializer.
  std::vector<std::vector<std::int32_t>> readers;
  std::vector<bool> is_output;
};

/// Drops the nodes that no output needs.
void remove_dead_nodes(Graph& graph);

/// A graph of the nodes in `keep` that `outputs` depend on. A tensor that they read from any other
/// node becomes an input, or a plain constant. Tensors keep their ids.
Graph cut_out(const Graph& graph, std::vector<bool> keep, std::vector<TensorId> outputs);

/// Puts each node after those whose outputs it reads, and otherwise keeps their order.
void sort_nodes(Graph& graph);

/// A string that is equal for graphs that differ only in names and in the values of weights. It
/// serves as the key of an estimate.
std::string structure_of(const Graph& graph);

}  // namespace wavefold
