#include "tensors.h"

#include <array>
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

Index product(const Shape& shape, std::size_t from, std::size_t to, Index result) {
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

bool fits(const Shape& declared, const Shape& shape) {
  return std::equal(declared.begin(), declared.end(), shape.begin(), shape.end(),
                    [](Index wanted, Index size) { return wanted < 0 || wanted == size; });
}

}  // namespace

bool is_type(Index code) {
  return code >= 0 && code < std::ssize(kTypes) && kTypes[code].bytes > 0;
}

std::string name_of(Type type) { return row_of(type).name; }

Tensor zeros(Type type, Shape shape) {
  Tensor tensor{type, std::move(shape), {}};
  tensor.bytes.resize(bytes_from(tensor, 0));
  return tensor;
}

std::string misfit(const Port& port, const Tensor& tensor) {
  if (tensor.type == port.type && (!port.shape || fits(*port.shape, tensor.shape))) return {};
  return in_quotes(port.name) + " is " + name_of(tensor.type) + " " + text_of(tensor.shape) +
         ", not " + name_of(port.type) + (port.shape ? " " + text_of(*port.shape) : "");
}

void check_bytes(const std::string& name, const Tensor& tensor) {
  if (std::ssize(tensor.bytes) == bytes_from(tensor, 0)) return;
  throw InputError(in_quotes(name) + " has " + std::to_string(tensor.bytes.size()) +
                   " bytes, but " + name_of(tensor.type) + " " + text_of(tensor.shape) + " takes " +
                   std::to_string(bytes_from(tensor, 0)));
}

void check_feeds(const std::vector<Port>& ports, const Tensors& feeds) {
  for (const auto& [name, tensor] : feeds) {
    if (!contains(names_of(ports), name)) {
      throw InputError(in_quotes(name) + " is not an input; the model takes " +
                       listed(names_of(ports)));
    }
    check_bytes(name, tensor);
  }
  for (const Port& port : ports) {
    if (!feeds.contains(port.name)) continue;
    const std::string why = misfit(port, feeds.at(port.name));
    if (!why.empty()) throw InputError("the input " + why);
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

Tensor take(Tensors& outputs, const std::string& name) {
  auto node = outputs.extract(name);
  if (!node) throw InputError("the model gave no output " + in_quotes(name) + "; make it again");
  check_bytes(name, node.mapped());
  return std::move(node.mapped());
}

Tensor stretch(const Tensor& signal, Index axis, Index start, Index size) {
  Tensor result = zeros(signal.type, with_size(signal.shape, axis, size));
  const Index first = std::max<Index>(start, 0);
  const Index end = std::min(start + size, signal.shape[axis]);
  copy_samples(signal, first, result, first - start, axis, end - first);
  return result;
}

Tensor joined(std::vector<Tensor> pieces, Index axis) {
  if (pieces.size() == 1) return std::move(pieces.front());
  const Port first{"a piece", pieces.front().type, with_size(pieces.front().shape, axis, -1)};
  Index size = 0;
  for (const Tensor& piece : pieces) {
    const std::string why = misfit(first, piece);
    if (!why.empty()) throw InputError("an output's pieces cannot be joined: " + why);
    size += piece.shape[axis];
  }
  Tensor whole = zeros(first.type, with_size(*first.shape, axis, size));
  Index at = 0;
  for (const Tensor& piece : pieces) {
    copy_samples(piece, 0, whole, at, axis, piece.shape[axis]);
    at += piece.shape[axis];
  }
  return whole;
}

}  // namespace wavefold::runtime
