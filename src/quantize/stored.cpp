#include "quantize/stored.h"

#include <algorithm>
#include <cmath>

#include "htp/sums.h"

namespace wavefold {
namespace {

constexpr float kMost8BitSteps = 127;
// The chip splits a 16-bit weight into two signed bytes, so each byte is at most 0x7f.
constexpr float kMost16BitSteps = 0x7f7f;
// Half of an int32's range, which leaves room for the products.
constexpr float kMostBiasSteps = 0x1p30F;
// Hexagon v68 can fail when the rescaling factor is exactly kLeastFactor.
constexpr float kLeastSafeFactor = 2 * kLeastFactor;

/// Rounds a weight scale up to 9 significant bits, so that combining it with the activations'
/// scales gives a rescaling factor that every chip can represent.
float with_few_bits(float scale) {
  constexpr int kBits = 9;
  int exponent = 0;
  const float mantissa = std::frexp(scale, &exponent);
  return std::ldexp(std::ceil(std::ldexp(mantissa, kBits)), exponent - kBits);
}

template <typename T>
Bytes narrowed(const std::vector<double>& steps) {
  std::vector<T> stored;
  stored.reserve(steps.size());
  for (const double step : steps) {
    stored.push_back(static_cast<T>(std::clamp<double>(std::isnan(step) ? 0 : std::nearbyint(step),
                                                       std::numeric_limits<T>::min(),
                                                       std::numeric_limits<T>::max())));
  }
  return to_bytes(std::move(stored));
}

Weights stored_as(const std::vector<double>& steps, Shape shape, Quantization grid,
                  std::string key) {
  const std::map<ElementType, Bytes (*)(const std::vector<double>&)> writers = {
      {ElementType::UInt8, narrowed<std::uint8_t>},
      {ElementType::Int8, narrowed<std::int8_t>},
      {ElementType::UInt16, narrowed<std::uint16_t>},
      {ElementType::Int16, narrowed<std::int16_t>},
      {ElementType::Int32, narrowed<std::int32_t>}};
  key += "as" + std::to_string(static_cast<int>(grid.stored)) + key_of(grid.scales) +
         key_of(grid.zero_points);
  return {.type = grid.stored,
          .shape = std::move(shape),
          .data = [bytes = writers.at(grid.stored)(steps)] { return Bytes(bytes); },
          .quantization = std::move(grid),
          .key = std::move(key)};
}

/// A node's float weights, which are scaled and then stored as integers.
class Scaled {
 public:
  Scaled(const Roles& roles, Index node)
      : roles_(roles),
        index_(node),
        node_(roles.graph.nodes[node]),
        shape_(*roles.graph.tensors[node_.inputs[1]].shape),
        values(roles.values(node_.inputs[1])) {
    // QNN takes one scale for a norm's gains. ONNX cannot give each output channel of a grouped
    // transposed convolution its own scale.
    const bool has_one_scale =
        roles.of_node[node] == Role::Norms ||
        (node_.op == "ConvTranspose" && attribute<Index>(node_, "group", 1) > 1);
    if (has_one_scale) return;
    axis_ = output_axis(node_);
    channels_ = shape_[axis_];
    run_ = element_count(Shape(shape_.begin() + axis_ + 1, shape_.end()));
  }

  /// Each channel's largest weight gets `most` steps, unless the chip's sums would then overflow.
  void find_scales(float most, const Grids& grids, bool has_bias) {
    scales_.assign(channels_, 0);
    for (Index i = 0; i < std::ssize(values); ++i)
      scale_at(i) = std::max(scale_at(i), std::abs(values[i]) / most);
    const float largest = std::max(std::ranges::max(scales_), 1e-12F);
    // The chip drops the low bits of a sum, so even integer weights are scaled up to fill the
    // range.
    if (are_small_integers(values))
      scales_.assign(channels_, std::exp2(std::ceil(std::log2(largest))));
    const float input = grids.of(node_.inputs[0], 16).scales[0];
    const float output = grids.of(node_.outputs[0], 16).scales[0];
    const float least = roles_.of_node[index_] == Role::Mixes
                            ? kLeastSafeFactor * (kMost8BitSteps / most) * output / input
                            : largest * 0x1p-12F;
    for (float& scale : scales_) scale = std::max(scale, least);
    if (has_bias && input_at(node_, 2) != kNoTensor) {
      const std::vector<float> bias = roles_.values(node_.inputs[2]);
      for (Index i = 0; i < std::ssize(bias); ++i) {
        float& scale = scales_[i % channels_];
        scale = std::max(scale, std::abs(bias[i]) / kMostBiasSteps / input);
      }
    }
    std::ranges::transform(scales_, scales_.begin(), with_few_bits);
    for (Index i = 0; i < std::ssize(values); ++i) values[i] /= scale_at(i);
  }

  /// A norm's gains are unsigned, as QNN wants them.
  Weights stored(Index bits, const std::string& part) && {
    const bool is_signed = roles_.of_node[index_] == Role::Mixes;
    const std::int32_t zero = is_signed ? 0 : 1 << (bits - 1);
    std::vector<double> steps(values.begin(), values.end());
    for (double& step : steps) step += zero;
    const ElementType narrow = is_signed ? ElementType::Int8 : ElementType::UInt8;
    const ElementType wide = is_signed ? ElementType::Int16 : ElementType::UInt16;
    return stored_as(steps, shape_,
                     {.stored = bits == 8 ? narrow : wide,
                      .scales = std::move(scales_),
                      .zero_points = std::vector(channels_, zero),
                      .axis = channels_ > 1 ? axis_ : 0,
                      .domain = rounding_domain(roles_.graph.opset)},
                     part + std::to_string(index_));
  }

 private:
  float& scale_at(Index element) { return scales_[element / run_ % channels_]; }

  const Roles& roles_;
  Index index_;
  const Node& node_;
  Shape shape_;
  Index axis_ = 0;
  Index channels_ = 1;
  Index run_ = 1;
  std::vector<float> scales_;

 public:
  std::vector<float> values;  ///< After `find_scales`, in units of each channel's scale.
};

}  // namespace

Weights in_8_bits(const Roles& roles, const Grids& grids, Index node, Mixer* mixer) {
  Scaled weights(roles, node);
  weights.find_scales(kMost8BitSteps, grids, true);
  if (mixer != nullptr) std::move(*mixer).round(weights.values, kMost8BitSteps);
  return std::move(weights).stored(8, "weights");
}

Weights in_16_bits(const Roles& roles, const Grids& grids, Index node) {
  Scaled weights(roles, node);
  weights.find_scales(kMost16BitSteps, grids, true);
  return std::move(weights).stored(16, "weights");
}

Weights lower_half(const Roles& roles, const Grids& grids, Index node, const Weights& upper) {
  Scaled weights(roles, node);
  std::ranges::transform(weights.values, to_floats(upper), weights.values.begin(), std::minus());
  weights.find_scales(kMost8BitSteps, grids, false);
  return std::move(weights).stored(8, "lower half");
}

bool picks_channels(const Roles& roles, Index node) {
  const Node& own = roles.graph.nodes[node];
  if (own.op != "Conv" || roles.of_node[node] != Role::Mixes || roles.begins_a_layer(node) ||
      attribute<Index>(own, "group", 1) > 1) {
    return false;
  }
  const Shape& shape = *roles.graph.tensors[own.inputs[1]].shape;
  const std::vector<float> values = roles.values(own.inputs[1]);
  return std::ssize(values) == shape[0] * shape[1] &&
         std::ranges::count(values, 1.0F) == shape[0] &&
         std::ranges::count(values, 0.0F) == std::ssize(values) - shape[0];
}

Weights exactly_picking(const Roles& roles, Index node) {
  const TensorId id = roles.graph.nodes[node].inputs[1];
  Shape shape = *roles.graph.tensors[id].shape;
  const std::vector<float> ones = roles.values(id);
  std::vector<double> steps;
  for (Index row = 0; row < shape[0]; ++row) {
    for (const double weight : kWeightsThatCopy) {
      for (const float one : std::span(ones).subspan(row * shape[1], shape[1]))
        steps.push_back(weight * one);
    }
  }
  shape[1] *= std::ssize(kWeightsThatCopy);
  return stored_as(
      steps, std::move(shape),
      {ElementType::Int8, {1.0F / kSumStep}, {0}, 0, rounding_domain(roles.graph.opset)},
      "picking" + std::to_string(node));
}

Quantization grid_of_bias(const Quantization& input, const Weights& weights) {
  Quantization grid = *weights.quantization;
  for (float& scale : grid.scales) scale *= input.scales[0];
  std::ranges::fill(grid.zero_points, 0);
  grid.stored = ElementType::Int32;
  grid.axis = 0;
  return grid;
}

Weights stored_bias(const std::vector<double>& steps, Shape shape, Quantization grid) {
  return stored_as(steps, std::move(shape), std::move(grid), "bias" + key_of(steps));
}

Weights on_grid(const Roles& roles, TensorId constant, const Quantization& grid) {
  std::vector<double> steps;
  for (const double value : roles.values(constant))
    steps.push_back((value / grid.scales[0]) + grid.zero_points[0]);
  return stored_as(steps, *roles.graph.tensors[constant].shape, grid, std::to_string(constant));
}

}  // namespace wavefold
