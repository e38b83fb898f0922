// Lets Tensors cross to and from Python as NumPy arrays. These are plain functions, since a type
// caster may not throw, and so could not report that a copy ran out of memory.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <utility>

#include "wavefold/runtime.h"

namespace wavefold::runtime {

namespace nb = nanobind;

using GivenArrays = std::map<std::string, nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>;
using Arrays = std::map<std::string, nb::ndarray<nb::numpy>>;
using TypeAndDtype = std::pair<Type, nb::dlpack::dtype>;

inline constexpr std::array<TypeAndDtype, 12> kDtypes{{
    {Type::kFloat32, nb::dtype<float>()},
    {Type::kUint8, nb::dtype<std::uint8_t>()},
    {Type::kInt8, nb::dtype<std::int8_t>()},
    {Type::kUint16, nb::dtype<std::uint16_t>()},
    {Type::kInt16, nb::dtype<std::int16_t>()},
    {Type::kInt32, nb::dtype<std::int32_t>()},
    {Type::kInt64, nb::dtype<std::int64_t>()},
    {Type::kBool, nb::dtype<bool>()},
    {Type::kFloat16, {static_cast<std::uint8_t>(nb::dlpack::dtype_code::Float), 16, 1}},
    {Type::kFloat64, nb::dtype<double>()},
    {Type::kUint32, nb::dtype<std::uint32_t>()},
    {Type::kUint64, nb::dtype<std::uint64_t>()},
}};

inline Tensors tensors_of(const GivenArrays& arrays) {
  Tensors tensors;
  for (const auto& [name, array] : arrays) {
    const auto* row = std::ranges::find(kDtypes, array.dtype(), &TypeAndDtype::second);
    if (row == kDtypes.end()) throw InputError("'" + name + "' is not an array of real numbers");
    const auto* bytes = static_cast<const std::byte*>(array.data());
    tensors[name] = {row->first,
                     {array.shape_ptr(), array.shape_ptr() + array.ndim()},
                     {bytes, bytes + array.nbytes()}};
  }
  return tensors;
}

inline Arrays arrays_of(Tensors tensors) {
  Arrays arrays;
  for (auto& [name, tensor] : tensors) {
    const auto* row = std::ranges::find(kDtypes, tensor.type, &TypeAndDtype::first);
    const std::vector<std::size_t> shape(tensor.shape.begin(), tensor.shape.end());
    tensor.bytes.reserve(1);  // An empty array needs an address too.
    auto* held = new Tensor(std::move(tensor));
    const nb::capsule owner(held, [](void* each) noexcept { delete static_cast<Tensor*>(each); });
    arrays[name] = {held->bytes.data(), shape.size(), shape.data(), owner, nullptr, row->second};
  }
  return arrays;
}

}  // namespace wavefold::runtime
