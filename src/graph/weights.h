// Constants, and rearrangements of them that are computed only when a graph is written out.
#pragma once

#include "graph/graph.h"

namespace wavefold {

struct Weights {
  ElementType type = ElementType::Float32;  ///< As stored.
  Shape shape;
  Constant data;
  std::optional<Quantization> quantization;
  std::string key;  ///< Weights with equal keys and shapes are equal, and are written once.
};

/// A constant tensor, or the stored form of a dequantized one.
std::optional<Weights> weights_of(const Graph& graph, const Links& links, TensorId id);

/// The real values: converted, and dequantized.
std::vector<float> to_floats(const Weights& weights);

/// The values of a constant integer tensor.
std::optional<std::vector<Index>> integers_of(const Graph& graph, TensorId id);

template <typename T>
Bytes to_bytes(std::vector<T> values) {
  auto owner = std::make_shared<const std::vector<T>>(std::move(values));
  return {.owner = owner, .view = std::as_bytes(std::span(*owner))};
}

template <typename T>
std::string key_of(const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return std::to_string(bytes.size()) + ":" +
         std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

template <typename T>
Weights make_weights(ElementType type, std::vector<T> values, const Shape& shape) {
  std::string key = std::to_string(static_cast<int>(type)) + "=" + key_of(values);
  return {.type = type,
          .shape = shape,
          .data = [bytes = to_bytes(std::move(values))] { return Bytes(bytes); },
          .key = std::move(key)};
}

inline Weights float_weights(std::vector<float> values, const Shape& shape) {
  return make_weights(ElementType::Float32, std::move(values), shape);
}

/// `counts * step`: as floats, or for a quantized layer as 8-bit weights with no rounding.
Weights multiples_of(float step, const std::vector<std::uint8_t>& counts, const Shape& shape,
                     const std::optional<Quantization>& activations);

/// In a pattern, marks an element that is zero. Quantized weights store it as their zero point.
inline constexpr Index kZero = -1;

/// Element e of row r is the source's element `start(r) + pattern(r / rows_per_pattern)[e]`.
struct Rearrangement {
  Shape shape;
  std::string key;
  std::function<Index(Index)> start;
  std::function<Index(Index)> channel;  ///< Which per-channel scale a row takes.
  Index rows_per_pattern = 1;
  std::function<std::vector<Index>(Index)> pattern;
};

Weights rearrange(const Weights& source, Rearrangement how);

/// The given rows (indices of axis 0) of `source`, in the given order.
Weights select_rows(const Weights& source, const std::vector<Index>& rows);

/// From [input channels, outputs of a group, taps] to [output channels, inputs of a group, taps],
/// or back.
Weights swap_channels(const Weights& source, Index groups, Index taps);

/// `weights` with a kernel of another shape. `elements` gives, for each position of the new kernel,
/// its position in the old kernel or kZero.
Weights with_kernel(const Weights& weights, const Shape& kernel, const Shape& elements);

/// `source`, repeated `times` times along axis 0.
Weights repeat_rows(const Weights& source, Index times);

}  // namespace wavefold
