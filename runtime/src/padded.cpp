#include "padded.h"

#include <cstring>

#include "tensors.h"
#include "text.h"

namespace wavefold::runtime {
namespace {

/// Returns the tensor, cropped or padded with zeros at the end of each axis to fit `shape`.
Tensor resized(Tensor tensor, const Shape& shape) {
  for (Index axis = 0; axis < std::ssize(shape); ++axis) {
    if (tensor.shape[axis] != shape[axis]) tensor = stretch(tensor, axis, 0, shape[axis]);
  }
  return tensor;
}

Tensor ones(const Shape& shape) {
  Tensor tensor = zeros(Type::kFloat32, shape);
  constexpr float kOne = 1;
  for (std::size_t at = 0; at < tensor.bytes.size(); at += sizeof kOne) {
    std::memcpy(&tensor.bytes[at], &kOne, sizeof kOne);
  }
  return tensor;
}

}  // namespace

Shape PaddedTensor::shape_at(Index clock_length) const {
  Shape shape = fixed;
  for (const auto& [axis, law] : laws) shape[axis] = length_by(law, clock_length);
  return shape;
}

Index Padding::clock_length(const Tensors& pool) const {
  if (clock.empty()) return 0;
  const Shape& shape = pool.at(clock).shape;
  if (axis < std::ssize(shape)) return shape[axis];
  throw InputError(in_quotes(clock) + " is " + text_of(shape) + ", which has too few axes");
}

std::string Padding::why_inexact(const Tensors& pool) const {
  const Index length = clock_length(pool);
  if (length < shortest) {
    return in_quotes(clock) + " has a length of " + std::to_string(length) +
           ", and the padded parts need " + std::to_string(shortest) + " or more";
  }
  for (const PaddedTensor& input : inputs) {
    const Port port{input.name, input.type, input.shape_at(length)};
    if (std::string why = misfit(port, pool.at(input.name)); !why.empty()) return why;
  }
  return {};
}

Tensors Padding::run(Session& piece, Index padded, const Tensors& pool) const {
  const Index length = clock_length(pool);
  Tensors feeds;
  for (const PaddedTensor& input : inputs) {
    feeds[input.name] = resized(pool.at(input.name), input.shape_at(padded));
  }
  for (const PaddedTensor& mask : masks) {
    feeds[mask.name] =
        resized(ones(mask.shape_at(std::min(length, padded))), mask.shape_at(padded));
  }
  Tensors given = piece.run(feeds);
  Tensors kept;
  for (const PaddedTensor& output : outputs) {
    Tensor whole = take(given, output.name);
    const std::string why = misfit({output.name, output.type, output.shape_at(padded)}, whole);
    if (!why.empty()) throw InputError("the output " + why + "; make the package again");
    kept[output.name] = resized(std::move(whole), output.shape_at(length));
  }
  return kept;
}

}  // namespace wavefold::runtime
