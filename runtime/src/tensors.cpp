#include "tensors.h"

#include <array>
#include <cstring>
#include <limits>
#include <utility>

#include "text.h"

namespace wavefold::runtime {
namespace {

struct TypeRow {
  const char* name = nullptr;
  Index bytes = 0;
};

// By ONNX's code. The gaps are "undefined" and strings.
constexpr std::array<TypeRow, 14> kTypes{{{},
                                          {"float32", 4},
                                          {"uint8", 1},
                                          {"int8", 1},
                                          {"uint16", 2},
                                          {"int16", 2},
                                          {"int32", 4},
                                          {"int64", 8},
                                          {},
                                          {"bool", 1},
                                          {"float16", 2},
                                          {"float64", 8},
                                          {"uint32", 4},
                                          {"uint64", 8}}};

const TypeRow& row_of(Type type) {
  const auto code = static_cast<Index>(type);
  if (!is_type(code)) {
    throw InputError("ONNX's element type " + std::to_string(code) +
                     " is not supported; use plain numbers or bool");
  }
  return kTypes[code];
}

Index product(std::span<const Index> shape, std::size_t from, std::size_t to, Index result) {
  for (std::size_t axis = from; axis < to; ++axis) {
    const Index size = shape[axis];
    if (size < 0 || (size > 0 && result > std::numeric_limits<Index>::max() / size)) {
      throw InputError("no tensor can have the shape " + text_of(shape));
    }
    result *= size;
  }
  return result;
}

Index bytes_from(const Tensor& tensor, std::size_t axis) {
  return product(tensor.shape, axis, tensor.shape.size(), row_of(tensor.type).bytes);
}

void copy_samples(const Tensor& from, Index start, Tensor& to, Index at, Index axis, Index count) {
  if (count <= 0 || to.bytes.empty()) return;
  const Index rows = product(from.shape, 0, axis, 1);
  const Index sample = bytes_from(from, axis + 1);
  for (Index row = 0; row < rows; ++row) {
    std::copy_n(from.bytes.data() + (row * from.shape[axis] + start) * sample, count * sample,
                to.bytes.data() + (row * to.shape[axis] + at) * sample);
  }
}

bool fits(const Shape& declared, std::span<const Index> shape) {
  return std::equal(declared.begin(), declared.end(), shape.begin(), shape.end(),
                    [](Index wanted, Index size) { return wanted < 0 || wanted == size; });
}

std::string why_unfit(const Port& port, const TensorView& tensor) {
  if (tensor.type == port.type && (!port.shape || fits(*port.shape, tensor.shape))) return {};
  return in_quotes(port.name) + " is " + name_of(tensor.type) + " " + text_of(tensor.shape) +
         ", not " + name_of(port.type) + (port.shape ? " " + text_of(*port.shape) : "");
}

void check_size(const TensorView& tensor) {
  const Index wanted = product(tensor.shape, 0, tensor.shape.size(), row_of(tensor.type).bytes);
  if (std::ssize(tensor.bytes) == wanted) return;
  throw InputError(in_quotes(tensor.name) + " has " + std::to_string(tensor.bytes.size()) +
                   " bytes, but " + name_of(tensor.type) + " " + text_of(tensor.shape) + " takes " +
                   std::to_string(wanted));
}

/// The two ranges may overlap, and be null if they are empty.
void move_bytes(std::byte* to, const std::byte* from, Index count) {
  if (count > 0) std::memmove(to, from, count);
}

}  // namespace

bool is_type(Index code) {
  return code >= 0 && code < std::ssize(kTypes) && kTypes[code].bytes > 0;
}

std::string name_of(Type type) { return row_of(type).name; }

Tensor zeros(Type type, Shape shape) {
  Tensor tensor{type, std::move(shape), {}};
  fill_with_zeros(tensor);
  return tensor;
}

std::vector<TensorView> views_of(const Tensors& tensors) {
  std::vector<TensorView> views;
  views.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) views.push_back(view_of(name, tensor));
  return views;
}

std::string misfit(const Port& port, const Tensor& tensor) {
  return why_unfit(port, view_of(port.name, tensor));
}

void check_bytes(const std::string& name, const Tensor& tensor) {
  check_size(view_of(name, tensor));
}

void check_feeds(const std::vector<Port>& ports, std::span<const TensorView> feeds) {
  for (const TensorView& feed : feeds) {
    const Port* port = find_named(ports, feed.name);
    if (port == nullptr) {
      throw InputError(in_quotes(feed.name) + " is not an input; the model takes " +
                       listed(names_of(ports)));
    }
    if (find_named(feeds, feed.name) != &feed) {
      throw InputError("the input " + in_quotes(feed.name) + " is given twice; give it once");
    }
    check_size(feed);
    if (const std::string why = why_unfit(*port, feed); !why.empty()) {
      throw InputError("the input " + why);
    }
  }
}

void require_feeds(const Names& names, const Tensors& feeds) {
  Names missing;
  for (const std::string& name : names) {
    if (!feeds.contains(name)) missing.push_back(name);
  }
  if (missing.empty()) return;
  throw InputError("the model also needs " + listed(missing) + "; add it to the inputs");
}

const Tensor& output_in(const Tensors& outputs, const std::string& name) {
  const auto found = outputs.find(name);
  if (found == outputs.end()) {
    throw InputError("the model gave no output " + in_quotes(name) + "; make it again");
  }
  check_bytes(name, found->second);
  return found->second;
}

Tensor take(Tensors& outputs, const std::string& name) {
  output_in(outputs, name);
  return std::move(outputs.extract(name).mapped());
}

Tensor stretch(const Tensor& signal, Index axis, Index start, Index size) {
  Tensor result;
  set_stretch(result, signal, axis, start, size);
  return result;
}

Tensor joined(std::vector<Tensor> pieces, Index axis) {
  if (pieces.size() == 1) return std::move(pieces.front());
  Index size = 0;
  for (const Tensor& piece : pieces) size += piece.shape[axis];
  Tensor whole;
  set_zeros(whole, pieces.front().type, pieces.front().shape, axis, size);
  Index at = 0;
  for (const Tensor& piece : pieces) {
    place_samples(whole, axis, at, piece);
    at += piece.shape[axis];
  }
  return whole;
}

void fill_with_zeros(Tensor& tensor) {
  tensor.bytes.clear();
  tensor.bytes.resize(bytes_from(tensor, 0));
}

void set_zeros(Tensor& tensor, Type type, const Shape& shape, Index axis, Index size) {
  tensor.type = type;
  tensor.shape = shape;
  tensor.shape[axis] = size;
  fill_with_zeros(tensor);
}

void set_stretch(Tensor& tensor, const Tensor& signal, Index axis, Index start, Index size) {
  set_zeros(tensor, signal.type, signal.shape, axis, size);
  const Index first = std::max<Index>(start, 0);
  const Index end = std::min(start + size, signal.shape[axis]);
  copy_samples(signal, first, tensor, first - start, axis, end - first);
}

void reserve_samples(Tensor& tensor, Index axis, Index size) {
  const std::array<Index, 2> sizes{product(tensor.shape, 0, axis, 1), size};
  tensor.bytes.reserve(product(sizes, 0, sizes.size(), bytes_from(tensor, axis + 1)));
}

void place_samples(Tensor& whole, Index axis, Index at, const Tensor& piece) {
  bool is_alike = piece.type == whole.type && piece.shape.size() == whole.shape.size();
  for (Index other = 0; is_alike && other < std::ssize(whole.shape); ++other) {
    is_alike = other == axis || piece.shape[other] == whole.shape[other];
  }
  if (!is_alike) {
    const Port first{"a piece", whole.type, with_size(whole.shape, axis, -1)};
    throw InputError("an output's pieces cannot be joined: " + misfit(first, piece));
  }
  copy_samples(piece, 0, whole, at, axis, piece.shape[axis]);
}

void append_samples(Tensor& tensor, Index axis, const TensorView& more) {
  const Index had = bytes_from(tensor, axis);
  const Index added = more.shape[axis] * bytes_from(tensor, axis + 1);
  tensor.bytes.resize(tensor.bytes.size() + more.bytes.size());
  tensor.shape[axis] += more.shape[axis];
  std::byte* bytes = tensor.bytes.data();
  for (Index row = product(tensor.shape, 0, axis, 1) - 1; row >= 0; --row) {
    move_bytes(bytes + row * (had + added), bytes + row * had, had);
    move_bytes(bytes + row * (had + added) + had, more.bytes.data() + row * added, added);
  }
}

void drop_first_samples(Tensor& tensor, Index axis, Index count) {
  const Index had = bytes_from(tensor, axis);
  tensor.shape[axis] = std::max<Index>(tensor.shape[axis] - count, 0);
  const Index kept = bytes_from(tensor, axis);
  const Index rows = product(tensor.shape, 0, axis, 1);
  std::byte* bytes = tensor.bytes.data();
  for (Index row = 0; row < rows; ++row) {
    move_bytes(bytes + row * kept, bytes + (row + 1) * had - kept, kept);
  }
  tensor.bytes.resize(rows * kept);
}

}  // namespace wavefold::runtime
