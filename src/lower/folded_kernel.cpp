// Writes a long 1-D kernel as a short 2-D kernel. In rows of w samples, the tap at a * w + b reads
// the sample that lies `a` rows further down and `b` columns further along.
#include <algorithm>

#include "htp/chips.h"
#include "lower/methods.h"
#include "lower/padding.h"

namespace wavefold {
namespace {

// A kernel with fewer taps is just as fast in one row.
constexpr Index kFewestTapsToFold = 16;
constexpr Index kMostGroupsToJoin = 2;

/// How many groups to join into one, with zeros between them, so that they fill whole tiles.
Index groups_to_join(const Convolve& conv) {
  const Index inputs = conv.weights.shape[1];
  for (Index count = 1; count <= kMostGroupsToJoin; ++count) {
    if (conv.groups % count == 0 && count * inputs % kTileDepth == 0) return count;
  }
  return 1;
}

Weights folded_weights(const Convolve& conv, Index width, const Shape& kernel, Index joined) {
  const Index outputs = conv.weights.shape[0];
  const Index inputs = conv.weights.shape[1];
  const Index count = conv.taps.count;
  const auto pattern = [=, step = conv.taps.step](Index group) {
    std::vector<Index> elements(joined * inputs * element_count(kernel), kZero);
    for (Index i = 0; i < inputs * count; ++i) {
      const Index input = (group % joined * inputs) + (i / count);
      const Index position = i % count * step;
      elements[(((input * kernel[0]) + (position / width)) * kernel[1]) + (position % width)] = i;
    }
    return elements;
  };
  return rearrange(conv.weights, {.shape = {outputs, joined * inputs, kernel[0], kernel[1]},
                                  .key = "folded" + to_string({width, conv.taps.step, conv.groups}),
                                  .start = [=](Index row) { return row * inputs * count; },
                                  .channel = std::identity(),
                                  .rows_per_pattern = outputs / conv.groups,
                                  .pattern = pattern});
}

Folded write_in_rows_of(Index width, Index joined, Builder& builder, const Folded& x,
                        const ConvSite& site) {
  const Convolve& conv = site.conv;
  const Index stride = conv.taps.stride;
  width = round_up(width, stride);
  const Index reach = conv.taps.last() - conv.taps.first();
  const Shape kernel{(reach / width) + 1, conv.taps.step == width ? 1 : width};
  const Layout result{.rows = ceil_div(site.output.length * stride, width),
                      .width = width / stride};
  // The convolution's padding is added to the signal itself, along with one more row that supplies
  // the last row's halo.
  const Index rows = result.rows + kernel[0] - 1;
  const bool has_halo = kernel[1] > stride;
  const Layout padded{.rows = rows + (has_halo ? 1 : 0), .width = width};
  const Flat flat = retime_flat(builder, unfold(builder, x, true), {.delay = -conv.taps.offset},
                                padded.capacity());
  TensorId input = fold(builder, flat, padded).tensor;
  if (has_halo) {
    const TensorId halo = builder.slice(builder.slice(input, 3, 0, width - stride), 2, 1, rows + 1);
    input = builder.concat({builder.slice(input, 2, 0, rows), halo}, 3);
  }
  const Weights weights = folded_weights(conv, width, kernel, joined);
  Node node{.op = "Conv",
            .inputs = {input, builder.constant(weights, site.output.type)},
            .attributes = {{"kernel_shape", kernel}, {"group", conv.groups / joined}}};
  if (stride > 1) node.attributes["strides"] = Shape{1, stride};
  if (conv.bias) node.inputs.push_back(builder.constant(*conv.bias, site.output.type));
  const Shape shape = result.shape(site.output.batch, site.output.channels);
  return {builder.compute(std::move(node), shape, site.output.grid), result, site.output.length};
}

bool can_lay_out(const ConvSite& site) {
  const Taps& taps = site.conv.taps;
  // Some output must read some of the input, or there is nothing to lay out.
  return taps.upsample == 1 && taps.step > 0 && taps.offset < site.input.length &&
         taps.last() + ((site.output.length - 1) * taps.stride) >= 0;
}

}  // namespace

bool can_fold_kernel(const ConvSite& site) {
  const Taps& taps = site.conv.taps;
  return can_lay_out(site) && taps.step == 1 && taps.count >= kFewestTapsToFold * taps.stride;
}

Folded write_folded_kernel(Builder& builder, const Folded& x, const ConvSite& site) {
  return write_in_rows_of(8, groups_to_join(site.conv), builder, x, site);
}

Folded write_wide_folded_kernel(Builder& builder, const Folded& x, const ConvSite& site) {
  return write_in_rows_of(16, 1, builder, x, site);
}

bool can_write_vertically(const ConvSite& site) {
  const Taps& taps = site.conv.taps;
  return can_lay_out(site) && taps.stride == 1 && taps.count > 1 && taps.step >= tile_width(2) - 1;
}

Folded write_vertically(Builder& builder, const Folded& x, const ConvSite& site) {
  return write_in_rows_of(site.conv.taps.step, 1, builder, x, site);
}

}  // namespace wavefold
