#include "lower/group_norm.h"

#include <algorithm>
#include <cmath>

namespace wavefold {
namespace {

constexpr Index kOpsetWithGroupNorm = 21;
// A norm that is spelled out takes about thirty ops, which does not pay on a smaller signal.
constexpr Index kFewestElements = Index{1} << 14;
// With more groups, the compiler's own instance norm fills its tiles well enough.
constexpr Index kMostGroups = 16;
// On a larger group, the source's own float32 sums drift by close to the check's tolerance.
constexpr Index kLargestGroup = Index{1} << 21;
// A group is scaled to this peak before it is squared, so that fp16 holds the squares.
constexpr float kScaledPeak = 32;
// A floor on the peak, which keeps the scaling factor itself within fp16's range.
constexpr float kSmallestPeak = 1.0F / 256;

TensorId by_channel(Builder& builder, const std::vector<float>& of_groups, const Shape& shape) {
  std::vector<float> values;
  for (const float value : of_groups)
    values.insert(values.end(), element_count(shape) / of_groups.size(), value);
  return builder.constant(float_weights(std::move(values), shape), ElementType::Float32);
}

/// Arithmetic on a signal, and on statistics of its groups as [N, groups, 1, 1].
class Groups {
 public:
  Groups(Builder& builder, Index channels, Index groups)
      : builder_(builder), channels_(channels), groups_(groups) {}

  TensorId apply(const std::string& op, const std::vector<TensorId>& inputs) {
    Shape shape = builder_.shape(inputs[0]);
    std::ranges::transform(shape, builder_.shape(inputs.back()), shape.begin(), std::ranges::max);
    return builder_.compute({.op = op, .inputs = inputs}, shape);
  }

  TensorId number(float value) { return by_channel(builder_, {value}, {1, 1, 1, 1}); }

  TensorId reduce(const std::string& op, TensorId x) {
    const TensorId of_channels = builder_.reduce(op, x, {2, 3}, std::nullopt);
    return builder_.reduce(op, by_group(builder_, of_channels, groups_), {2}, std::nullopt);
  }

  /// Gives each channel its group's value, times `factor`. This pays even for one group, since a
  /// Mul by a vector is estimated at a third of the cost of a Mul by a scalar.
  TensorId spread(TensorId statistic, float factor = 1) {
    const TensorId factors = by_channel(builder_, {factor}, {1, 1, channels_ / groups_, 1});
    return builder_.reshape(apply("Mul", {statistic, factors}),
                            {builder_.size(statistic, 0), channels_, 1, 1});
  }

  /// Subtracts each group's mean by adding its negation, since an Add whose first operand is the
  /// vector is estimated at a third of the cost of a Sub.
  TensorId centre(TensorId x) { return apply("Add", {spread(reduce("ReduceMean", x), -1), x}); }

 private:
  Builder& builder_;
  Index channels_;
  Index groups_;
};

/// Scales each group by a factor k before squaring it. A norm gives the same result for k * x as
/// for x, if its epsilon is multiplied by k squared.
TensorId spelled_out(Builder& builder, TensorId x, const std::vector<float>& gains,
                     const std::vector<float>& biases, float epsilon) {
  const Index channels = builder.size(x, 1);
  Groups math(builder, channels, std::ssize(gains));
  const float root = std::sqrt(epsilon);
  // The second pass removes what is left of a large mean after fp16 has rounded it.
  const TensorId centred = math.centre(math.centre(x));
  const TensorId peak = math.apply("Add", {math.reduce("ReduceMax", math.apply("Abs", {centred})),
                                           math.number(std::max(root, kSmallestPeak))});
  // The chip divides by multiplying by a reciprocal, and a large peak's reciprocal would underflow.
  const TensorId scale =
      math.apply("Div", {math.number(1), math.apply("Mul", {peak, math.number(1 / kScaledPeak)})});
  const TensorId scaled = math.apply("Mul", {centred, math.spread(scale)});
  const TensorId scaled_root = math.apply("Mul", {scale, math.number(root)});
  const TensorId variance =
      math.apply("Add", {math.reduce("ReduceMean", math.apply("Mul", {scaled, scaled})),
                         math.apply("Mul", {scaled_root, scaled_root})});
  const TensorId gain = math.apply("Div", {by_channel(builder, gains, {1, std::ssize(gains), 1, 1}),
                                           math.apply("Sqrt", {variance})});
  const TensorId result = math.apply("Mul", {scaled, math.spread(gain)});
  if (std::ranges::count(biases, 0.0F) == std::ssize(biases)) return result;
  return math.apply("Add", {by_channel(builder, biases, {1, channels, 1, 1}), result});
}

}  // namespace

TensorId by_group(Builder& builder, TensorId x, Index groups) {
  const Shape shape = builder.shape(x);
  return builder.reshape(x, {shape[0], groups, shape[1] / groups * shape[2], shape[3]});
}

bool has_fast_group_norm(const Builder& builder, TensorId x, Index groups, float epsilon,
                         bool may_use_op) {
  if (groups == builder.size(x, 1)) return false;
  if (may_use_op && builder.opset() >= kOpsetWithGroupNorm) return true;
  const Index elements = element_count(builder.shape(x)) / builder.size(x, 0);
  return epsilon > 0 && groups <= kMostGroups && elements >= kFewestElements &&
         elements / groups <= kLargestGroup;
}

TensorId group_norm(Builder& builder, TensorId x, const std::vector<float>& gains,
                    const std::vector<float>& biases, float epsilon, bool may_use_op) {
  if (!may_use_op || builder.opset() < kOpsetWithGroupNorm)
    return spelled_out(builder, x, gains, biases, epsilon);
  const Shape channels{builder.size(x, 1)};
  return builder.compute(
      {.op = "GroupNormalization",
       .inputs = {x, by_channel(builder, gains, channels), by_channel(builder, biases, channels)},
       .attributes = {{"epsilon", epsilon}, {"num_groups", std::ssize(gains)}}},
      builder.shape(x));
}

}  // namespace wavefold
