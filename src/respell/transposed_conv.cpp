// 2-D transposed convolutions. Those that slide along only one axis are left to the regions.
#include <algorithm>

#include "respell/rows.h"
#include "timeline/axes.h"

namespace wavefold {
namespace {

struct Transposed {
  Weights weights;
  std::vector<Slide> slides;
  Index groups;
  Shape sizes;
};

std::optional<Transposed> transposed_of(const Speller& speller) {
  const Node& node = speller.node();
  const auto weights = weights_of(speller.source, speller.links, speller.input(1));
  const auto slides = slides_of(speller.source, node);
  const auto groups = attribute<Index>(node, "group", 1);
  if (!weights || !slides || slides->size() != 2 || sliding_axes(speller.source, node) ||
      groups < 1 || weights->shape.size() != 4 || weights->shape[0] % groups != 0 ||
      !speller.is_plain_float(speller.input()) || !speller.is_plain_float(speller.input(1))) {
    return std::nullopt;
  }
  const Shape output = speller.output_shape();
  return Transposed{*weights, *slides, groups, {output[2], output[3]}};
}

}  // namespace

/// A transposed convolution of stride 1 is a plain convolution with a flipped kernel.
bool write_transposed_as_plain(Speller& speller) {
  auto conv = transposed_of(speller);
  if (!conv || std::ranges::count(conv->slides, 1, &Slide::stride) != 2) return false;
  const Shape kernel{conv->slides[0].kernel, conv->slides[1].kernel};
  Shape backwards = first_integers(element_count(kernel));
  std::ranges::reverse(backwards);
  const Weights turned = with_kernel(
      swap_channels(conv->weights, conv->groups, element_count(kernel)), kernel, backwards);
  for (Slide& slide : conv->slides) slide.pad_before = slide.extent() - 1 - slide.pad_before;
  const TensorId x = speller.input();
  return speller.give(speller.convolve(x, speller.constant(turned, speller.type(x)),
                                       speller.input(2), conv->slides, conv->sizes));
}

bool write_transposed_without_dilation(Speller& speller) {
  auto conv = transposed_of(speller);
  if (!conv || std::ranges::count(conv->slides, 1, &Slide::dilation) == 2) return false;
  const Slide down = conv->slides[0];
  const Slide across = conv->slides[1];
  const Shape kernel{down.extent(), across.extent()};
  if (element_count(kernel) > kMostWrittenWeights / conv->weights.shape[0] / conv->weights.shape[1])
    return false;
  Shape elements(element_count(kernel), kZero);
  for (Index tap = 0; tap < down.kernel * across.kernel; ++tap)
    elements[(tap / across.kernel * down.dilation * kernel[1]) +
             (tap % across.kernel * across.dilation)] = tap;
  for (Slide& slide : conv->slides) {
    slide.kernel = slide.extent();
    slide.dilation = 1;
  }
  const TensorId x = speller.input();
  const TensorId spread =
      speller.constant(with_kernel(conv->weights, kernel, elements), speller.type(x));
  return speller.give(speller.convolve_transposed(x, spread, speller.input(2), conv->slides,
                                                  conv->sizes, conv->groups));
}

}  // namespace wavefold
