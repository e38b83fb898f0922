#include "graph/weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

namespace wavefold {
namespace {

// Uses memcpy, since the data of a memory-mapped file need not be aligned.
template <typename T>
T load(const Bytes& bytes, Index index) {
  T value;
  std::memcpy(&value, &bytes.view[index * sizeof(T)], sizeof(T));
  return value;
}

template <typename To, typename From>
std::vector<To> convert(const Bytes& bytes) {
  std::vector<To> values(bytes.view.size() / sizeof(From));
  for (Index i = 0; i < std::ssize(values); ++i) values[i] = static_cast<To>(+load<From>(bytes, i));
  return values;
}

template <typename To>
std::vector<To> convert_nibbles(const Bytes& bytes, bool is_signed) {
  std::vector<To> values;
  values.reserve(bytes.view.size());
  for (const std::byte byte : bytes.view) {
    const int nibble = std::to_integer<int>(byte) % 16;
    values.push_back(static_cast<To>(is_signed && nibble >= 8 ? nibble - 16 : nibble));
  }
  return values;
}

template <typename To>
std::optional<std::vector<To>> convert_integers(ElementType type, const Bytes& bytes) {
  switch (type) {
    case ElementType::UInt4:
    case ElementType::Int4:
      return convert_nibbles<To>(bytes, type == ElementType::Int4);
    case ElementType::UInt8:
      return convert<To, std::uint8_t>(bytes);
    case ElementType::Int8:
      return convert<To, std::int8_t>(bytes);
    case ElementType::UInt16:
      return convert<To, std::uint16_t>(bytes);
    case ElementType::Int16:
      return convert<To, std::int16_t>(bytes);
    case ElementType::Int32:
      return convert<To, std::int32_t>(bytes);
    case ElementType::Int64:
      return convert<To, std::int64_t>(bytes);
    default:
      return std::nullopt;
  }
}

float from_half(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 0x1f;
  const auto fraction = static_cast<float>(bits & 0x3ff);
  float size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 0x1f) size = fraction == 0 ? HUGE_VALF : std::numeric_limits<float>::quiet_NaN();
  return (bits >> 15) != 0 ? -size : size;
}

bool is_readable(ElementType type) {
  return is_float(type) || convert_integers<Index>(type, {}).has_value();
}

template <typename T>
Bytes rearranged(const Weights& source, const Rearrangement& how) {
  const Bytes from = source.data();
  const Index rows = how.shape[0];
  const Index row_size = element_count(how.shape) / rows;
  std::vector<T> to(rows * row_size);
  std::vector<Index> pattern;
  for (Index row = 0; row < rows; ++row) {
    if (row % how.rows_per_pattern == 0) pattern = how.pattern(row / how.rows_per_pattern);
    T zero = 0;
    if (source.quantization) {
      const auto& points = source.quantization->zero_points;
      zero = static_cast<T>(points[points.size() == 1 ? 0 : how.channel(row)]);
    }
    const Index start = how.start(row);
    T* element = &to[row * row_size];
    for (const Index at : pattern) *element++ = at == kZero ? zero : load<T>(from, start + at);
  }
  return to_bytes(std::move(to));
}

}  // namespace

std::optional<Weights> weights_of(const Graph& graph, const Links& links, TensorId id) {
  if (id == kNoTensor) return std::nullopt;
  const Tensor& tensor = graph.tensors[id];
  const TensorId stored_id = tensor.quantization ? graph.nodes[links.producer[id]].inputs[0] : id;
  const Tensor& stored = graph.tensors[stored_id];
  if (!stored.data || !is_readable(stored.type) || element_count(*stored.shape) == 0) {
    return std::nullopt;
  }
  return Weights{.type = stored.type,
                 .shape = *stored.shape,
                 .data = stored.data,
                 .quantization = tensor.quantization,
                 .key = "#" + std::to_string(id)};
}

std::vector<float> to_floats(const Weights& weights) {
  const Bytes bytes = weights.data();
  if (weights.type == ElementType::Float32) return convert<float, float>(bytes);
  if (weights.type == ElementType::Float16) {
    std::vector<float> values(bytes.view.size() / 2);
    for (Index i = 0; i < std::ssize(values); ++i)
      values[i] = from_half(load<std::uint16_t>(bytes, i));
    return values;
  }
  std::vector<float> values = convert_integers<float>(weights.type, bytes).value();
  if (!weights.quantization) return values;
  const Quantization& grid = *weights.quantization;
  const Index channels = std::ssize(grid.scales);
  const Index run =
      channels == 1
          ? 1
          : element_count(Shape(weights.shape.begin() + grid.axis + 1, weights.shape.end()));
  for (Index i = 0; i < std::ssize(values); ++i) {
    const Index channel = (i / run) % channels;
    values[i] = (values[i] - static_cast<float>(grid.zero_points[channel])) * grid.scales[channel];
  }
  return values;
}

std::optional<std::vector<Index>> integers_of(const Graph& graph, TensorId id) {
  if (id == kNoTensor || !graph.tensors[id].data) return std::nullopt;
  return convert_integers<Index>(graph.tensors[id].type, graph.tensors[id].data());
}

Weights multiples_of(float step, const std::vector<std::uint8_t>& counts, const Shape& shape,
                     const std::optional<Quantization>& activations) {
  if (!activations) {
    std::vector<float> values;
    values.reserve(counts.size());
    for (const std::uint8_t count : counts) values.push_back(step * static_cast<float>(count));
    return float_weights(std::move(values), shape);
  }
  // The chip drops the low bits of a sum, so 8-bit weights stored as values near 1 would lose 13
  // dB. Multiplying them by a power of two, and dividing their scale by it, fills their range and
  // changes no real value.
  const unsigned lift = std::bit_floor(255U / std::max<unsigned>(std::ranges::max(counts), 1));
  std::vector<std::uint8_t> lifted = counts;
  for (std::uint8_t& count : lifted) count = static_cast<std::uint8_t>(count * lift);
  Weights weights = make_weights(ElementType::UInt8, std::move(lifted), shape);
  weights.quantization = {.scales = {step / static_cast<float>(lift)},
                          .zero_points = {0},
                          .domain = activations->domain};
  weights.key += key_of(weights.quantization->scales);
  return weights;
}

Weights rearrange(const Weights& source, Rearrangement how) {
  Weights result{.type = source.type,
                 .shape = how.shape,
                 .quantization = source.quantization,
                 .key = source.key + to_string(source.shape) + how.key};
  if (source.quantization && source.quantization->scales.size() > 1) {
    Quantization& grid = *result.quantization;
    grid.axis = 0;
    grid.scales.clear();
    grid.zero_points.clear();
    for (Index row = 0; row < how.shape[0]; ++row) {
      grid.scales.push_back(source.quantization->scales[how.channel(row)]);
      grid.zero_points.push_back(source.quantization->zero_points[how.channel(row)]);
    }
  }
  result.data = [source, how = std::move(how)] {
    switch (element_bytes(source.type)) {
      case 1:
        return rearranged<std::uint8_t>(source, how);
      case 2:
        return rearranged<std::uint16_t>(source, how);
      case 4:
        return rearranged<std::uint32_t>(source, how);
      default:
        return rearranged<std::uint64_t>(source, how);
    }
  };
  return result;
}

namespace {

Weights pick_rows(const Weights& source, Index rows, std::string key,
                  const std::function<Index(Index)>& row_of) {
  const Index row_size = element_count(source.shape) / source.shape[0];
  Shape shape = source.shape;
  shape[0] = rows;
  return rearrange(source, {.shape = std::move(shape),
                            .key = std::move(key),
                            .start = [=](Index row) { return row_of(row) * row_size; },
                            .channel = row_of,
                            .rows_per_pattern = rows,
                            .pattern =
                                [=](Index) {
                                  std::vector<Index> whole(row_size);
                                  std::iota(whole.begin(), whole.end(), 0);
                                  return whole;
                                }});
}

}  // namespace

Weights select_rows(const Weights& source, const std::vector<Index>& rows) {
  return pick_rows(source, std::ssize(rows), "rows" + key_of(rows),
                   [rows](Index row) { return rows[row]; });
}

Weights swap_channels(const Weights& source, Index groups, Index taps) {
  const Index inputs = source.shape[0] / groups;
  const Index outputs = source.shape[1];
  const auto pattern = [=](Index) {
    std::vector<Index> elements;
    elements.reserve(inputs * taps);
    for (Index i = 0; i < inputs * taps; ++i)
      elements.push_back((i / taps * outputs * taps) + (i % taps));
    return elements;
  };
  const auto start = [=](Index row) {
    return ((row / outputs * inputs * outputs) + (row % outputs)) * taps;
  };
  return rearrange(source, {.shape = {groups * outputs, inputs, taps},
                            .key = "swap" + std::to_string(groups),
                            .start = start,
                            .channel = [=](Index row) { return row % outputs; },
                            .rows_per_pattern = groups * outputs,
                            .pattern = pattern});
}

Weights with_kernel(const Weights& weights, const Shape& kernel, const Shape& elements) {
  const Index taps = element_count({weights.shape.begin() + 2, weights.shape.end()});
  const Index depth = weights.shape[1];
  Shape shape{weights.shape[0], depth};
  shape.insert(shape.end(), kernel.begin(), kernel.end());
  const auto pattern = [=](Index) {
    Shape row;
    for (Index channel = 0; channel < depth; ++channel) {
      for (const Index element : elements)
        row.push_back(element == kZero ? kZero : (channel * taps) + element);
    }
    return row;
  };
  return rearrange(weights, {.shape = shape,
                             .key = key_of(elements),
                             .start = [=](Index row) { return row * depth * taps; },
                             .channel = std::identity(),
                             .rows_per_pattern = shape[0],
                             .pattern = pattern});
}

Weights repeat_rows(const Weights& source, Index times) {
  if (times == 1) return source;
  const Index rows = source.shape[0];
  return pick_rows(source, rows * times, "times" + std::to_string(times),
                   [rows](Index row) { return row % rows; });
}

}  // namespace wavefold
