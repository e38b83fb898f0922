#include "lower/compiler_faults.h"

#include <algorithm>

#include "htp/chips.h"

namespace wavefold {
namespace {

/// The node that computed the values of `x`, looking through changes of their order.
const Node* origin_of(const Builder& builder, TensorId x) {
  const Node* node = builder.producer(x);
  while (node != nullptr && (node->op == "Transpose" || node->op == "Reshape"))
    node = builder.producer(node->inputs[0]);
  return node;
}

/// A copy that neither ONNX Runtime nor the compiler looks through.
TensorId copied(Builder& builder, TensorId x, Index axis) {
  const Index size = builder.size(x, axis);
  return builder.slice(builder.pad(x, axis, 0, 1), axis, 0, size);
}

}  // namespace

TensorId safe_to_convolve(Builder& builder, TensorId x, Index axis, Index padding, Index reach,
                          Index tile) {
  const Offsets offsets = builder.offsets(x, axis);
  for (Index offset = 0; offset < std::ssize(offsets); ++offset) {
    if (!offsets.test(offset) || floor_mod(padding - offset, tile) <= reach) continue;
    // A Where starts its result on a tile's border, and unlike an activation it rounds nothing.
    return builder.slice(padded_twice(builder, x, axis, 0, 1, kNoTensor), axis, 0,
                         builder.size(x, axis));
  }
  return x;
}

bool may_be_unaligned(const Builder& builder, TensorId x, Index axis) {
  return builder.offsets(x, axis).reset(0).any();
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
  const Node* conv = origin_of(builder, x);
  if (conv == nullptr || conv->op != "Conv") return x;
  const Shape shape = builder.shape(conv->outputs[0]);
  const bool folds_itself = shape[2] == 1 && shape[3] % kTileHeight == 0;
  if (folds_itself || std::ranges::max(attribute<Shape>(*conv, "pads", {0})) == 0) return x;
  return copied(builder, x, 2);
}

TensorId safe_to_pool(Builder& builder, TensorId x) {
  const Node* last = origin_of(builder, x);
  return last != nullptr && last->op == "Pad" ? copied(builder, x, 3) : x;
}

}  // namespace wavefold
