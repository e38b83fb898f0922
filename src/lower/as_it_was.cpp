// A convolution as one op on a single row, with its own stride, dilation and groups.
#include <algorithm>

#include "htp/remedies.h"
#include "lower/methods.h"

namespace wavefold {
namespace {

/// PyTorch pads both ends alike, so the op gets one amount and its output is cropped.
Index even_padding(const RowConv& row, const Taps& taps) {
  if (taps.upsample > 1) return std::min(row.pad_before, row.pad_after);
  const Index surplus = std::max<Index>(row.pad_after - row.pad_before, 0);
  return row.pad_before + round_up(surplus, taps.stride);
}

}  // namespace

bool can_write_as_it_was(const ConvSite& site) {
  const Taps& taps = site.conv.taps;
  const RowConv row = as_row_conv(site.conv, site.input, site.output);
  const Index padding = even_padding(row, taps);
  if (row.pad_before < 0 || padding < 0 || padding_outruns_kernel(padding, row.reach)) return false;
  if (taps.upsample == 1)
    return taps.step > 0 && !halo_outruns_folded_row(site.input.length, padding);
  // ONNX Runtime leaves a dilated ConvTranspose to the CPU, and a scale for each output channel
  // would have to move to another axis.
  const auto& grid = site.conv.weights.quantization;
  return taps.step == -1 && (!grid || grid->scales.size() == 1);
}

Folded write_as_it_was(Builder& builder, const Folded& x, const ConvSite& site) {
  const Convolve& conv = site.conv;
  const Taps& taps = conv.taps;
  const RowConv row = as_row_conv(conv, site.input, site.output);
  const Index padding = even_padding(row, taps);
  const bool transposed = taps.upsample > 1;
  Weights weights =
      transposed ? swap_channels(conv.weights, conv.groups, taps.count) : conv.weights;
  weights.shape = {weights.shape[0], weights.shape[1], 1, taps.count};
  Node node{.op = transposed ? "ConvTranspose" : "Conv",
            .inputs = {x.tensor, builder.constant(weights, site.output.type)},
            .attributes = {{"kernel_shape", Shape{1, taps.count}},
                           {"dilations", Shape{1, std::abs(taps.step)}},
                           {"strides", Shape{1, taps.stride * taps.upsample}},
                           {"pads", Shape{0, padding, 0, padding}},
                           {"group", conv.groups}}};
  if (conv.bias) node.inputs.push_back(builder.constant(*conv.bias, site.output.type));
  const Index growth = (2 * padding) - row.reach;
  const Index length = transposed ? ((x.length - 1) * taps.upsample) + 1 - growth
                                  : ceil_div(x.length + growth, taps.stride);
  const Index crop = std::abs(row.pad_before - padding) / taps.stride;
  const TensorId y = builder.compute(
      std::move(node), {site.output.batch, site.output.channels, 1, length}, site.output.grid);
  return {builder.slice(y, 3, crop, crop + site.output.length),
          {.width = site.output.length},
          site.output.length};
}

}  // namespace wavefold
