// Checks tensors, and cuts and joins them along an axis.
#pragma once

#include <algorithm>

#include "wavefold/runtime.h"

namespace wavefold::runtime {

inline Index floor_div(Index a, Index b) { return a / b - (a % b < 0 ? 1 : 0); }
inline Index ceil_div(Index a, Index b) { return -floor_div(-a, b); }

inline bool contains(const Names& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

template <class Named>
Names names_of(const std::vector<Named>& things) {
  Names names;
  for (const Named& thing : things) names.push_back(thing.name);
  return names;
}

/// The first element with that name, or null.
template <class Things>
auto find_named(const Things& things, std::string_view name) -> decltype(things.data()) {
  for (const auto& thing : things) {
    if (thing.name == name) return &thing;
  }
  return nullptr;
}

bool is_type(Index code);

inline Shape with_size(Shape shape, Index axis, Index size) {
  shape[axis] = size;
  return shape;
}

inline TensorView view_of(const std::string& name, const Tensor& tensor) {
  return {name, tensor.type, tensor.shape, tensor.bytes};
}

std::vector<TensorView> views_of(const Tensors& tensors);

/// Why `tensor` is not what `port` declares, or nothing.
std::string misfit(const Port& port, const Tensor& tensor);
/// Throws InputError unless each feed is one of `ports`, and fits it.
void check_feeds(const std::vector<Port>& ports, std::span<const TensorView> feeds);
/// Throws InputError unless each of `names` is fed.
void require_feeds(const Names& names, const Tensors& feeds);
/// Throws InputError if the bytes are not as many as the shape says.
void check_bytes(const std::string& name, const Tensor& tensor);
/// Returns one of a session's outputs. Throws InputError if it is missing or has the wrong size.
const Tensor& output_in(const Tensors& outputs, const std::string& name);
/// Moves an output out of what a session gave.
Tensor take(Tensors& outputs, const std::string& name);

/// The samples from `start` on, with zeros where `signal` has none.
Tensor stretch(const Tensor& signal, Index axis, Index start, Index size);
Tensor joined(std::vector<Tensor> pieces, Index axis);

// The functions below reuse the memory of the tensor that they write, and allocate only if that
// memory is too small.

/// Gives the tensor as many zero bytes as its type and shape take.
void fill_with_zeros(Tensor& tensor);
void set_zeros(Tensor& tensor, Type type, const Shape& shape, Index axis, Index size);
void set_stretch(Tensor& tensor, const Tensor& signal, Index axis, Index start, Index size);
/// Makes room for `size` samples in all.
void reserve_samples(Tensor& tensor, Index axis, Index size);
/// Puts `piece` at sample `at`. Throws InputError if it differs along another axis, or in type.
void place_samples(Tensor& whole, Index axis, Index at, const Tensor& piece);
/// `more` must have the tensor's type, and its shape on the other axes.
void append_samples(Tensor& tensor, Index axis, const TensorView& more);
void drop_first_samples(Tensor& tensor, Index axis, Index count);

}  // namespace wavefold::runtime
