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

bool is_type(Index code);

inline Shape with_size(Shape shape, Index axis, Index size) {
  shape[axis] = size;
  return shape;
}

/// Why `tensor` is not what `port` declares, or nothing.
std::string misfit(const Port& port, const Tensor& tensor);
/// Throws InputError unless each feed is one of `ports`, and fits it.
void check_feeds(const std::vector<Port>& ports, const Tensors& feeds);
/// Throws InputError unless each of `names` is fed.
void require_feeds(const Names& names, const Tensors& feeds);
/// Throws InputError if the bytes are not as many as the shape says.
void check_bytes(const std::string& name, const Tensor& tensor);
/// Moves an output out of what a session gave.
Tensor take(Tensors& outputs, const std::string& name);

/// The samples from `start` on, with zeros where `signal` has none.
Tensor stretch(const Tensor& signal, Index axis, Index start, Index size);
Tensor joined(std::vector<Tensor> pieces, Index axis);

}  // namespace wavefold::runtime
