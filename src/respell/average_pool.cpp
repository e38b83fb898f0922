#include <algorithm>

#include "graph/idioms.h"
#include "respell/rows.h"

namespace wavefold {

/// A depthwise convolution divides every window by the kernel's size. A factor for each output
/// sample corrects those that the pool divides by fewer.
bool write_average_as_convolution(Builder& builder, const Node& node) {
  const auto padded = as_padded_average(builder.graph(), node);
  if (!padded || builder.type(node.inputs[0]) != ElementType::Float32 ||
      builder.quantization(node.inputs[0])) {
    return false;
  }
  const Average& pool = *padded;
  const Shape input = builder.shape(node.inputs[0]);
  const Shape output = builder.shape(node.outputs[0]);
  const Index axes = std::ssize(input) - 2;
  const auto along_time = [&](Index value, Index across) {
    Shape values(axes, across);
    values[pool.axis] = value;
    return values;
  };
  const auto joined = [](Shape first, const Shape& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  };
  const auto size = static_cast<float>(pool.kernel);
  const Weights weights = float_weights(std::vector(input[1] * pool.kernel, 1 / size),
                                        joined({input[1], 1}, along_time(pool.kernel, 1)));
  const Shape pads =
      joined(along_time(pool.before, 0), along_time(std::max<Index>(pool.overhang, 0), 0));
  const TensorId sums =
      builder.compute({.op = "Conv",
                       .inputs = {node.inputs[0], builder.constant(weights, ElementType::Float32)},
                       .attributes = {{"kernel_shape", along_time(pool.kernel, 1)},
                                      {"strides", along_time(pool.stride, 1)},
                                      {"pads", pads},
                                      {"group", input[1]}}},
                      output);

  const bool counts_padding = attribute<Index>(node, "count_include_pad", 0) != 0;
  const Index lowest = counts_padding ? -pool.before : 0;
  const Index end = input[pool.axis + 2] + (counts_padding ? pool.after : 0);
  std::vector<float> factors(output[pool.axis + 2]);
  for (Index t = 0; t < std::ssize(factors); ++t) {
    const Index start = (t * pool.stride) - pool.before;
    factors[t] =
        size / static_cast<float>(std::min(start + pool.kernel, end) - std::max(start, lowest));
  }
  if (std::ranges::count(factors, 1.0F) == std::ssize(factors)) return true;
  const Shape shape = joined({1, 1}, along_time(std::ssize(factors), 1));
  const TensorId factor =
      builder.constant(float_weights(std::move(factors), shape), ElementType::Float32);
  builder.compute({.op = "Mul", .inputs = {sums, factor}}, output);
  return true;
}

}  // namespace wavefold
