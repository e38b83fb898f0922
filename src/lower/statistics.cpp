#include "lower/statistics.h"

#include <cmath>

namespace wavefold {
namespace {

const Shape kTimeAxes = {2, 3};

float padding_ratio(const Folded& x) {
  return static_cast<float>(static_cast<double>(x.layout.capacity()) /
                            static_cast<double>(x.length));
}

/// Takes the mean first and scales it after, so nothing grows beyond the true mean.
TensorId true_mean(Builder& builder, TensorId zero_tailed, float ratio) {
  const TensorId mean = builder.reduce("ReduceMean", zero_tailed, kTimeAxes, std::nullopt);
  const TensorId factor = builder.constant(float_weights({ratio}, {}), builder.type(mean));
  return builder.compute({.op = "Mul", .inputs = {mean, factor}}, builder.shape(mean));
}

/// Makes each group's channels more rows of one channel.
TensorId by_group(Builder& builder, TensorId x, Index groups) {
  const Shape shape = builder.shape(x);
  return builder.reshape(x, {shape[0], groups, shape[1] / groups * shape[2], shape[3]});
}

TensorId centred(Builder& builder, Folded x, Index groups, Index alignment) {
  const TensorId grouped = by_group(builder, with_zero_tail(builder, x, alignment).tensor, groups);
  const TensorId mean = true_mean(builder, grouped, padding_ratio(x));
  const TensorId difference =
      builder.compute({.op = "Sub", .inputs = {grouped, mean}}, builder.shape(grouped));
  x.tensor = builder.reshape(difference, builder.shape(x.tensor));
  x.tail_is_zero = false;
  return with_zero_tail(builder, x, alignment).tensor;
}

}  // namespace

bool allows_tail(const Graph& graph, const Step& step, const Signal& input) {
  if (const auto* reduce = step.as<ReduceTime>()) return reduce->op == "ReduceSum" || !input.grid;
  const auto& parameters = step.as<NormalizeTime>()->parameters;
  return !input.grid && (parameters.empty() || graph.tensors[parameters[0]].data);
}

TensorId normalize_time(Builder& builder, const NormalizeTime& norm, Folded x, const Signal& output,
                        Index alignment) {
  // A centred signal with a zero tail has the true variance divided by this ratio. Dividing epsilon
  // by it, and the gain by its root, gives the true norm.
  const float ratio = padding_ratio(x);
  const bool has_tail = x.length != x.layout.capacity();
  const auto constant = [&](std::vector<float> values) {
    return builder.constant(float_weights(std::move(values), {norm.groups}), output.type);
  };
  std::vector<TensorId> parameters = norm.parameters;
  if (parameters.empty() || has_tail) {
    std::vector<float> gains =
        parameters.empty() ? std::vector<float>(norm.groups, 1) : builder.values(parameters[0]);
    for (float& gain : gains) gain /= std::sqrt(ratio);
    parameters = {constant(gains),
                  parameters.empty() ? constant(std::vector<float>(norm.groups)) : parameters[1]};
  }
  const TensorId grouped = by_group(
      builder, has_tail ? centred(builder, x, norm.groups, alignment) : x.tensor, norm.groups);
  const TensorId result = builder.compute({.op = "InstanceNormalization",
                                           .inputs = {grouped, parameters[0], parameters[1]},
                                           .attributes = {{"epsilon", norm.epsilon / ratio}}},
                                          builder.shape(grouped), output.grid);
  return builder.reshape(result, builder.shape(x.tensor));
}

TensorId reduce_time(Builder& builder, const ReduceTime& reduce, const Folded& x,
                     const Signal& output, Index alignment) {
  const TensorId clean = with_zero_tail(builder, x, alignment).tensor;
  if (reduce.op == "ReduceSum" || x.length == x.layout.capacity()) {
    return builder.reduce(reduce.op, clean, kTimeAxes, output.grid);
  }
  const TensorId mean = true_mean(builder, clean, padding_ratio(x));
  return output.grid ? builder.quantize(mean, *output.grid) : mean;
}

}  // namespace wavefold
