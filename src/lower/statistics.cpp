#include "lower/statistics.h"

#include <algorithm>
#include <cmath>

#include "htp/remedies.h"
#include "htp/sums.h"
#include "lower/group_norm.h"

namespace wavefold {
namespace {

const Shape kTimeAxes = {2, 3};

float padding_ratio(const Folded& x) {
  return static_cast<float>(static_cast<double>(x.layout.capacity()) /
                            static_cast<double>(x.length));
}

/// The mean over time without the zeroed tail. Averages first and multiplies by `ratio` afterwards,
/// so that no intermediate value exceeds the true mean.
TensorId true_mean(Builder& builder, TensorId zero_tailed, float ratio) {
  const TensorId mean = builder.quantization(zero_tailed)
                            ? reduced_in_steps(builder, "ReduceMean", zero_tailed, kTimeAxes)
                            : builder.reduce("ReduceMean", zero_tailed, kTimeAxes, std::nullopt);
  return times(builder, mean, ratio);
}

TensorId with_mean_in_tail(Builder& builder, const Folded& x, Index groups, Index alignment) {
  const TensorId clean = stacked(builder, with_zero_tail(builder, x, alignment));
  TensorId mean = true_mean(builder, clean, padding_ratio(x));
  const Shape shape = builder.shape(mean);
  if (groups < shape[1]) {
    mean = builder.reduce("ReduceMean", by_group(builder, mean, groups), {2},
                          builder.quantization(mean));
    mean = builder.reshape(builder.concat(std::vector(shape[1] / groups, mean), 2), shape);
  }
  return with_tail(builder, x, builder.concat(std::vector(x.layout.phases, mean), 1), alignment);
}

}  // namespace

bool allows_tail(const Graph& graph, const Step& step, const Signal& input, const Layout& layout) {
  const auto* reduce = step.as<ReduceTime>();
  // The tail's zeros count towards the terms of a quantized sum, which could then overflow.
  if (reduce != nullptr && input.grid && layout.capacity() > kLongestSum) return false;
  // Padding after the signal skews a statistic. The op that corrects the statistic adds a rounding,
  // which would cost an fp16 or quantized model precision.
  const bool is_float32 = input.type == ElementType::Float32 && !input.grid;
  if (reduce != nullptr) return reduce->op == "ReduceSum" || is_float32;
  const NormalizeTime& norm = *step.as<NormalizeTime>();
  // A norm's tail is filled with a rounded mean, whose error is small beside the rounding error of
  // 16-bit samples.
  if (input.grid && norm.quantized_gains) return element_bytes(input.grid->stored) == 2;
  return is_float32 && (norm.parameters.empty() || graph.tensors[norm.parameters[0]].data);
}

TensorId normalize_time(Builder& builder, const NormalizeTime& norm, Folded x, const Signal& output,
                        Index alignment, Precision precision) {
  // Filling the tail with the signal's mean divides the variance by this ratio. Dividing epsilon by
  // the ratio, and the gain by the ratio's square root, gives the true norm.
  const float ratio = padding_ratio(x);
  const bool has_tail = x.length != x.layout.capacity();
  const auto constant = [&](std::vector<float> values) {
    return builder.constant(float_weights(std::move(values), {norm.groups}), output.type);
  };
  std::vector<TensorId> parameters = norm.parameters;
  if (has_tail && norm.quantized_gains) {
    Weights gains = *norm.quantized_gains;
    for (float& scale : gains.quantization->scales) scale /= std::sqrt(ratio);
    parameters[0] = builder.constant(gains, output.type);
  } else if (parameters.empty() || has_tail) {
    std::vector<float> gains =
        parameters.empty() ? std::vector<float>(norm.groups, 1) : builder.values(parameters[0]);
    for (float& gain : gains) gain /= std::sqrt(ratio);
    parameters = {constant(gains),
                  parameters.empty() ? constant(std::vector<float>(norm.groups)) : parameters[1]};
  }
  if (has_tail) x.tensor = with_mean_in_tail(builder, x, norm.groups, alignment);
  const TensorId rows = stacked(builder, x);
  // ONNX Runtime leaves a quantized GroupNormalization to the CPU.
  const bool is_float32 = output.type == ElementType::Float32 && !output.grid &&
                          !builder.quantization(rows) && precision == Precision::Float16;
  const auto is_plain = [&](TensorId id) { return builder.is_plain_constant(id); };
  if (is_float32 && std::ranges::all_of(parameters, is_plain) &&
      has_fast_group_norm(builder, rows, norm.groups, norm.epsilon, norm.was_group_norm_op)) {
    const TensorId result =
        group_norm(builder, rows, builder.values(parameters[0]), builder.values(parameters[1]),
                   norm.epsilon / ratio, norm.was_group_norm_op);
    return unstacked(builder, result, x.layout);
  }
  const TensorId grouped = by_group(builder, rows, norm.groups);
  const TensorId result = builder.compute({.op = "InstanceNormalization",
                                           .inputs = {grouped, parameters[0], parameters[1]},
                                           .attributes = {{"epsilon", norm.epsilon / ratio}}},
                                          builder.shape(grouped), output.grid);
  return unstacked(builder, builder.reshape(result, builder.shape(rows)), x.layout);
}

TensorId reduce_time(Builder& builder, const ReduceTime& reduce, const Folded& x,
                     const Signal& output, Index alignment) {
  const TensorId clean = stacked(builder, with_zero_tail(builder, x, alignment));
  if (reduce.op == "ReduceSum" || x.length == x.layout.capacity()) {
    return builder.reduce(reduce.op, clean, kTimeAxes, output.grid);
  }
  const TensorId mean = true_mean(builder, clean, padding_ratio(x));
  return output.grid ? builder.quantize(mean, *output.grid) : mean;
}

}  // namespace wavefold
