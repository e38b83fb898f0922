// Lets a Tensor cross to and from Python as a NumPy array.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <utility>

#include "wavefold/runtime.h"

namespace nanobind::detail {

template <>
struct type_caster<wavefold::runtime::Tensor> {
  using Tensor = wavefold::runtime::Tensor;
  using Type = wavefold::runtime::Type;
  using Row = std::pair<Type, dlpack::dtype>;

  NB_TYPE_CASTER(Tensor, const_name("numpy.typing.NDArray[typing.Any]"))

  static constexpr std::array<Row, 12> kTypes{{
      {Type::kFloat32, dtype<float>()},
      {Type::kUint8, dtype<std::uint8_t>()},
      {Type::kInt8, dtype<std::int8_t>()},
      {Type::kUint16, dtype<std::uint16_t>()},
      {Type::kInt16, dtype<std::int16_t>()},
      {Type::kInt32, dtype<std::int32_t>()},
      {Type::kInt64, dtype<std::int64_t>()},
      {Type::kBool, dtype<bool>()},
      {Type::kFloat16, {static_cast<std::uint8_t>(dlpack::dtype_code::Float), 16, 1}},
      {Type::kFloat64, dtype<double>()},
      {Type::kUint32, dtype<std::uint32_t>()},
      {Type::kUint64, dtype<std::uint64_t>()},
  }};

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept try {
    ndarray<ro, c_contig, device::cpu> array;
    if (source.is_none() || !try_cast(source, array)) return false;
    const auto* row = std::find_if(kTypes.begin(), kTypes.end(),
                                   [&](const Row& each) { return each.second == array.dtype(); });
    if (row == kTypes.end()) return false;
    const auto* bytes = static_cast<const std::byte*>(array.data());
    value = {row->first,
             {array.shape_ptr(), array.shape_ptr() + array.ndim()},
             {bytes, bytes + array.nbytes()}};
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  static handle from_cpp(Tensor tensor, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept
      try {
    const auto* row = std::find_if(kTypes.begin(), kTypes.end(),
                                   [&](const Row& each) { return each.first == tensor.type; });
    const std::vector<std::size_t> shape(tensor.shape.begin(), tensor.shape.end());
    auto* held = new Tensor(std::move(tensor));
    const capsule owner(held, [](void* each) noexcept { delete static_cast<Tensor*>(each); });
    held->bytes.reserve(1);  // an empty array needs an address too
    return ndarray<numpy>(held->bytes.data(), shape.size(), shape.data(), owner, nullptr,
                          row->second)
        .cast(rv_policy::reference)
        .release();
  } catch (const std::exception&) {
    return PyErr_NoMemory();
  }
};

}  // namespace nanobind::detail
