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

bool may_be_unaligned(const Builder& builder, TensorId x, Index axis) {
  return builder.offsets(x, axis).reset(0).any();
}

}  // namespace

Index least_reach(const Builder& builder, TensorId x, Index axis, Index padding, Index tile) {
  const Offsets offsets = builder.offsets(x, axis);
  Index reach = 0;
  for (Index offset = 0; offset < std::ssize(offsets); ++offset) {
    if (offsets.test(offset)) reach = std::max(reach, floor_mod(padding - offset, tile));
  }
  return reach;
}

TensorId safely_padded(Builder& builder, TensorId x, Index axis, Index before, Index after,
                       const std::string& mode, TensorId value) {
  const Node* last = builder.producer(x);
  const bool is_cut_twice =
      last != nullptr && last->op == "Slice" && may_be_unaligned(builder, last->inputs[0], axis);
  const bool is_at_risk = is_cut_twice || (before > 0 && may_be_unaligned(builder, x, axis));
  if (mode != "constant" || value != kNoTensor || !is_at_risk)
    return builder.pad(x, axis, before, after, mode, value);
  const auto zeros = [&](Index count) {
    Shape shape = builder.shape(x);
    shape[axis] = count;
    return builder.zero_like(x, shape);
  };
  std::vector<TensorId> pieces{x};
  if (before > 0) pieces.insert(pieces.begin(), zeros(before));
  if (after > 0) pieces.push_back(zeros(after));
  return builder.concat(pieces, axis);
}

TensorId safe_to_fold(Builder& builder, TensorId x) {
  const Node* conv = origin_of(builder, x);
  if (conv == nullptr || conv->op != "Conv" || builder.quantization(x)) return x;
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
