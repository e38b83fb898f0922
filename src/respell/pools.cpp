// Pools that the provider refuses, or that the compiler estimates as far slower than their work
// warrants.
#include <algorithm>
#include <cmath>

#include "graph/idioms.h"
#include "htp/remedies.h"
#include "respell/rows.h"
#include "timeline/axes.h"

namespace wavefold {
namespace {

Shape spatial(const Shape& shape) { return {shape.begin() + 2, shape.end()}; }

/// Each window's sum, times `factor`.
TensorId window_sums(Speller& speller, TensorId x, const std::vector<Slide>& slides, float factor) {
  Shape filter{speller.size(x, 1), 1};
  for (const Slide& slide : slides) filter.push_back(slide.kernel);
  const TensorId weights = speller.floats(std::vector(element_count(filter), factor), filter, x);
  return speller.convolve(x, weights, kNoTensor, slides, spatial(speller.output_shape()));
}

/// For each window along one axis, the kernel's size over the number of samples that it averages.
std::optional<std::vector<float>> edge_factors(const Slide& slide, Index length, Index windows,
                                               bool counts_padding) {
  const Index lowest = counts_padding ? -slide.pad_before : 0;
  const Index end = length + (counts_padding ? slide.pad_after : 0);
  std::vector<float> factors;
  for (Index start = -slide.pad_before; std::ssize(factors) < windows; start += slide.stride) {
    const Index count = std::min(slide.kernel, ceil_div(end - start, slide.dilation)) -
                        std::max<Index>(0, ceil_div(lowest - start, slide.dilation));
    if (count < 1) return std::nullopt;
    factors.push_back(static_cast<float>(slide.kernel) / static_cast<float>(count));
  }
  return factors;
}

/// Writes the average as a depthwise convolution, which divides every window by the kernel's size.
/// A factor for each output sample then corrects the windows that the pool divides by fewer
/// samples.
bool write_average(Speller& speller) {
  const Node& node = speller.node();
  const TensorId x = speller.input();
  const auto slides = slides_of(speller.source, node);
  if (!slides || speller.type(x) != ElementType::Float32 || speller.quantization(x)) return false;
  Index taps = 1;
  for (const Slide& slide : *slides) taps *= slide.kernel;
  TensorId y = window_sums(speller, x, *slides, 1 / static_cast<float>(taps));
  for (Index axis = 2; axis < speller.rank(x); ++axis) {
    const auto factors =
        edge_factors((*slides)[axis - 2], speller.size(x, axis), speller.size(y, axis),
                     attribute<Index>(node, "count_include_pad", 0) != 0);
    if (!factors) return false;
    if (std::ranges::count(*factors, 1.0F) == std::ssize(*factors)) continue;
    const Shape along = with_size(Shape(speller.rank(x), 1), axis, std::ssize(*factors));
    y = speller.apply("Mul", {y, speller.floats(*factors, along, x)});
  }
  return speller.give(y);
}

bool is_dilated(const Node& node) {
  const auto dilations = attribute<Shape>(node, "dilations", {});
  return std::ranges::count(dilations, 1) != std::ssize(dilations);
}

Shape spatial_axes(const Speller& speller) {
  return spatial(first_integers(std::max<Index>(speller.rank(speller.input()), 2)));
}

}  // namespace

bool write_padded_average(Speller& speller) {
  return is_padded_average(speller.source, speller.node()) &&
         sliding_axes(speller.source, speller.node()) && write_average(speller);
}

bool write_other_average(Speller& speller) {
  const Node& node = speller.node();
  const bool is_along_time = sliding_axes(speller.source, node).has_value();
  const bool is_padded = is_padded_average(speller.source, node);
  return (is_padded ? !is_along_time : is_dilated(node)) && write_average(speller);
}

bool write_pool_as_reduction(Speller& speller) {
  const Node& node = speller.node();
  const TensorId x = speller.input();
  if (speller.rank(x) < 3 || node.outputs.size() != 1) return false;
  if (node.op == "MaxPool") {
    const auto slides = slides_of(speller.source, node);
    const auto spans = [](const Slide& slide, Index size) {
      return slide.dilation == 1 && slide.kernel - slide.pad_before >= size;
    };
    if (!slides || !std::ranges::equal(*slides, spatial(speller.shape(x)), spans) ||
        element_count(spatial(speller.output_shape())) != 1) {
      return false;
    }
  }
  const std::string op = node.op == "GlobalAveragePool" ? "ReduceMean" : "ReduceMax";
  return speller.give(speller.reduce(op, x, spatial_axes(speller), std::nullopt));
}

/// Takes the maximum over shifted copies of the input, one for each tap, along one axis at a time.
bool write_dilated_max_pool(Speller& speller) {
  const Node& node = speller.node();
  TensorId x = speller.input();
  const auto slides = slides_of(speller.source, node);
  if (!slides || !is_dilated(node) || node.outputs.size() != 1 || !speller.is_plain_float(x))
    return false;
  Shape strides;
  for (Index axis = 2; axis < speller.rank(x); ++axis) {
    const Slide& slide = (*slides)[axis - 2];
    const Index length = speller.size(x, axis);
    const Index starts = ((speller.output_shape()[axis] - 1) * slide.stride) + 1;
    if (slide.dilation > length) return false;  // A window could then hold nothing but padding.
    const Index after = std::max<Index>(starts + slide.extent() - 1 - slide.pad_before - length, 0);
    const TensorId padded =
        padded_twice(speller, x, axis, slide.pad_before, after, speller.number(-HUGE_VAL, x));
    x = speller.slice(padded, axis, 0, starts);
    for (Index tap = slide.dilation; tap < slide.extent(); tap += slide.dilation)
      x = speller.apply("Max", {x, speller.slice(padded, axis, tap, tap + starts)});
    strides.push_back(slide.stride);
  }
  if (speller.shape(x) == speller.output_shape()) return speller.give(x);
  const Attributes every_nth{{"kernel_shape", Shape(strides.size(), 1)}, {"strides", strides}};
  return speller.give(speller.compute({.op = "MaxPool", .inputs = {x}, .attributes = every_nth},
                                      speller.output_shape()));
}

bool write_lp_pool(Speller& speller) {
  const Node& node = speller.node();
  const TensorId x = speller.input();
  const auto p = attribute<Index>(node, "p", 2);
  const auto slides = slides_of(speller.source, node);
  if ((node.op == "LpPool" && !slides) || speller.rank(x) < 3 || p < 1 || p > 2) return false;
  const TensorId powers = p == 1 ? speller.apply("Abs", {x}) : speller.apply("Mul", {x, x});
  const TensorId sums = slides ? window_sums(speller, powers, *slides, 1)
                               : speller.reduce("ReduceSum", powers, spatial_axes(speller), {});
  return speller.give(p == 1 ? sums : speller.apply("Sqrt", {sums}));
}

}  // namespace wavefold
