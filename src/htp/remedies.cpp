#include "htp/remedies.h"

#include <algorithm>

#include "htp/chips.h"
#include "htp/habits.h"

namespace wavefold {

bool halo_outruns_folded_row(Index length, Index halo) {
  return fills_tile_rows(length) && halo > length / kTileHeight;
}

const Node* origin_of(const std::function<const Node*(TensorId)>& producer, TensorId x) {
  const Node* node = x == kNoTensor ? nullptr : producer(x);
  while (node != nullptr && (node->op == "Transpose" || node->op == "Reshape"))
    node = input_at(*node, 0) == kNoTensor ? nullptr : producer(node->inputs[0]);
  return node;
}

bool is_unfolded_padded_conv(const Graph& graph, const Node& node) {
  const auto is_positive = [](Index pad) { return pad > 0; };
  return node.op == "Conv" && !node.inputs.empty() &&
         std::ranges::any_of(attribute<Shape>(node, "pads", {}), is_positive) &&
         !folds_by_itself(graph, node);
}

TensorId copied(Builder& builder, TensorId x, Index axis) {
  return builder.slice(builder.pad(x, axis, 0, 1), axis, 0, builder.size(x, axis));
}

TensorId realigned(Builder& builder, TensorId x, Index axis) {
  // A Where starts its result on a tile's border, and unlike an activation it rounds nothing.
  return builder.slice(padded_twice(builder, x, axis, 0, 1, kNoTensor), axis, 0,
                       builder.size(x, axis));
}

TensorId padded_twice(Builder& builder, TensorId x, Index axis, Index before, Index after,
                      TensorId value) {
  if (before + after == 0) return x;
  Shape shape(builder.shape(x).size(), 1);
  shape[axis] = before + builder.size(x, axis) + after;
  std::vector<std::uint8_t> keep(shape[axis]);
  std::fill(keep.begin() + before, keep.end() - after, 1);
  const TensorId mask =
      builder.constant(make_weights(ElementType::Bool, std::move(keep), shape), ElementType::Bool);
  return builder.where(mask, builder.pad(x, axis, before, after),
                       value == kNoTensor ? builder.zero_like(x) : value);
}

TensorId safe_to_fold(Builder& builder, TensorId x) {
  const Node* conv = origin_of([&](TensorId id) { return builder.producer(id); }, x);
  const bool is_at_risk = conv != nullptr && is_unfolded_padded_conv(builder.graph(), *conv);
  return is_at_risk ? copied(builder, x, 2) : x;
}

TensorId unfused(Builder& builder, TensorId x) {
  // The compiler merges nothing across a Slice of channels.
  const Node* writer = builder.producer(x);
  if (writer != nullptr && writer->op == "Slice" &&
      builder.size(writer->inputs[0], 1) != builder.size(x, 1))
    return x;
  return builder.compute({.op = "LeakyRelu", .inputs = {x}, .attributes = {{"alpha", 1.0F}}},
                         builder.shape(x));
}

}  // namespace wavefold
