#include "lower/sliding.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "htp/chips.h"
#include "htp/remedies.h"

namespace wavefold {
namespace {

constexpr Index kSplitKernel = 4;

/// One tap of the source, as one output phase sees it.
struct Tap {
  Index index;
  Index output_phase;
  Index column;
  Index phase;
};

/// A shifted copy of the input, with the phases that some tap reads.
struct Copy {
  Index column;
  Index first_phase;
  Index phases;

  auto operator<=>(const Copy&) const = default;
};

/// A stride-1 kernel over copies that are joined on the channel axis.
struct Kernel {
  std::vector<Tap> taps;
  std::vector<Copy> copies;
  Index size = 1;
  Index dilation = 1;
  Index output_phases = 1;
  Span halo;  ///< If several kernels share one halo: the columns that all their copies span.

  [[nodiscard]] Index reach() const { return (size - 1) * dilation; }
  [[nodiscard]] Span columns() const { return {copies.front().column, copies.back().column + 1}; }
};

bool keeps_groups(const Convolve& conv, Method method) {
  return conv.groups > 1 && (method == Method::Aligned || method == Method::Exact);
}

std::vector<Tap> taps_in_phases(const Taps& taps, Index first_output, Index outputs, Index phases) {
  std::vector<Tap> found;
  for (Index output = 0; output < outputs; ++output) {
    for (Index index = 0; index < taps.count; ++index) {
      const Index position =
          (taps.stride * (first_output + output)) + (taps.step * index) + taps.offset;
      if (position % taps.upsample != 0) continue;
      const Index sample = position / taps.upsample;
      found.push_back({index, output, floor_div(sample, phases), floor_mod(sample, phases)});
    }
  }
  return found;
}

Kernel kernel_for(std::vector<Tap> taps, Index output_phases, Index phases, Method method,
                  bool trim_phases) {
  Kernel kernel{.taps = std::move(taps), .output_phases = output_phases};
  if (kernel.taps.empty()) {
    kernel.copies = {{0, 0, phases}};
    return kernel;
  }
  const auto [lowest, highest] = std::ranges::minmax(kernel.taps, {}, &Tap::column);
  Index divisor = 0;
  for (const Tap& tap : kernel.taps) divisor = std::gcd(divisor, tap.column - lowest.column);
  kernel.dilation = std::max<Index>(divisor, 1);
  kernel.size = ((highest.column - lowest.column) / kernel.dilation) + 1;
  if (method == Method::Gathered || method == Method::ByPhase) kernel.size = 1;
  if (method == Method::Split) kernel.size = std::min(kernel.size, kSplitKernel);

  if (method == Method::ByPhase && trim_phases) {
    std::set<Copy> read;
    for (const Tap& tap : kernel.taps) read.insert({tap.column, tap.phase, 1});
    kernel.copies.assign(read.begin(), read.end());
    kernel.dilation = 1;
    return kernel;
  }
  std::map<Index, std::pair<Index, Index>> phases_at;
  const Index span = kernel.size * kernel.dilation;
  for (const Tap& tap : kernel.taps) {
    const Index column = tap.column - ((tap.column - lowest.column) % span);
    auto& [first, last] = phases_at.try_emplace(column, tap.phase, tap.phase).first->second;
    first = trim_phases ? std::min(first, tap.phase) : 0;
    last = trim_phases ? std::max(last, tap.phase) : phases - 1;
  }
  for (const auto& [column, used] : phases_at)
    kernel.copies.push_back({column, used.first, used.second - used.first + 1});
  if (kernel.size == 1) kernel.dilation = 1;
  return kernel;
}

/// With `dense`, the groups are spread over all the input channels, with zeros between them.
Weights kernel_weights(const Convolve& conv, const Kernel& kernel, bool dense, bool columns) {
  const Index outputs = conv.weights.shape[0];
  const Index group_inputs = conv.weights.shape[1];
  const Index count = conv.weights.shape[2];
  const Index spread = dense ? conv.groups : 1;
  // Four numbers for each tap: its index, output phase, input block and kernel position.
  std::vector<Index> places;
  std::vector<Index> first_block{0};
  for (const Copy& copy : kernel.copies) first_block.push_back(first_block.back() + copy.phases);
  for (const Tap& tap : kernel.taps) {
    const auto copy =
        std::ranges::lower_bound(kernel.copies, Copy{tap.column, tap.phase + 1, 0}) - 1;
    places.insert(places.end(),
                  {tap.index, tap.output_phase,
                   first_block[copy - kernel.copies.begin()] + tap.phase - copy->first_phase,
                   (tap.column - copy->column) / kernel.dilation});
  }
  const Index inputs = first_block.back() * spread * group_inputs;
  const auto pattern = [=, size = kernel.size](Index block) {
    std::vector<Index> elements(inputs * size, kZero);
    for (auto place = places.begin(); place != places.end(); place += 4) {
      if (place[1] != block / spread) continue;
      const Index first = ((place[2] * spread) + (block % spread)) * group_inputs;
      for (Index i = 0; i < group_inputs; ++i)
        elements[((first + i) * size) + place[3]] = (i * count) + place[0];
    }
    return elements;
  };
  return rearrange(conv.weights,
                   {.shape = {kernel.output_phases * outputs, inputs, columns ? kernel.size : 1,
                              columns ? 1 : kernel.size},
                    .key = "kernel" + to_string({spread, kernel.size}) + key_of(places),
                    .start = [=](Index row) { return row % outputs * group_inputs * count; },
                    .channel = [=](Index row) { return row % outputs; },
                    .rows_per_pattern = outputs / spread,
                    .pattern = pattern});
}

Shape along_time(const Layout& layout, Index value, Index across) {
  return layout.columns ? Shape{value, across} : Shape{across, value};
}

/// The columns that each copy takes, and the padding and crop that leave exactly the outputs.
struct Extent {
  Index lead = 0;  ///< Columns ahead of the first tap.
  Index width = 0;
  Index padding = 0;
};

Extent extent_of(const Kernel& kernel, const Folded& x, const Convolve& conv, Index stride,
                 SlidingOptions options) {
  const Layout& layout = x.layout;
  const Index first = kernel.copies[0].column;
  const Index needed = layout.width - stride + 1 + kernel.reach();
  const Extent exact{.width = needed};
  const bool pads_with_zeros = x.past == kNoTensor && !conv.repeats_edges;
  if (stride > 1 || kernel.size == 1 || (layout.rows == 1 && !pads_with_zeros)) return exact;
  const Index lead = floor_mod(first, options.alignment);
  Extent extent{lead, round_up(lead + needed, options.alignment),
                floor_mod(-lead, options.alignment)};
  if (layout.rows == 1 && kernel.copies.size() == 1) {
    extent = {first, layout.width, std::max(-first, first + kernel.reach())};
  } else if (options.method == Method::Exact) {
    return exact;
  }
  return padding_outruns_kernel(extent.padding, kernel.reach()) ? exact : extent;
}

TensorId joined_copies(Builder& builder, const Folded& x, const Convolve& conv,
                       const Kernel& kernel, Extent extent, SlidingOptions options) {
  const Layout& layout = x.layout;
  const Index alignment =
      options.method == Method::Exact || layout.rows == 1 ? 1 : options.alignment;
  const Span columns = kernel.halo.with(kernel.columns());
  const Index before = round_up(std::max<Index>(extent.lead - columns.begin, 0), alignment);
  const Index after = round_up(
      std::max<Index>(columns.end - 1 - extent.lead + extent.width - layout.width, 0), alignment);
  TensorId haloed = with_halo(builder, x, before, after);
  if (conv.repeats_edges)
    haloed = with_repeated_edges(builder, x, haloed, before, options.alignment);
  const Index channels = builder.size(x.tensor, 1) / layout.phases;
  std::vector<TensorId> copies;
  for (const Copy& copy : kernel.copies) {
    const Index begin = before + copy.column - extent.lead;
    const TensorId phases = builder.slice(haloed, 1, copy.first_phase * channels,
                                          (copy.first_phase + copy.phases) * channels);
    copies.push_back(builder.slice(phases, layout.time_axis(), begin, begin + extent.width));
  }
  return builder.concat(copies, 1);
}

/// The fewest groups that fill whole tiles, or all the groups if that number does not divide the
/// number of groups.
Index groups_in_block(const Convolve& conv) {
  const Index outputs = conv.weights.shape[0] / conv.groups;
  const Index count = kTileDepth / std::gcd(std::gcd(conv.weights.shape[1], outputs), kTileDepth);
  return conv.groups % count == 0 ? count : conv.groups;
}

Convolve block_of(Convolve conv, Index block, Index blocks) {
  std::vector<Index> rows(conv.weights.shape[0] / blocks);
  std::iota(rows.begin(), rows.end(), block * std::ssize(rows));
  conv.groups /= blocks;
  conv.weights = select_rows(conv.weights, rows);
  if (conv.bias) conv.bias = select_rows(*conv.bias, rows);
  return conv;
}

/// Cuts the channels of each tensor into `parts`, and appends part `part` of each to `pieces`.
void take_part(Builder& builder, const std::vector<TensorId>& tensors, Index part, Index parts,
               std::vector<TensorId>& pieces) {
  for (const TensorId tensor : tensors) {
    const Index size = builder.size(tensor, 1) / parts;
    pieces.push_back(builder.slice(tensor, 1, part * size, (part + 1) * size));
  }
}

/// Runs `write` on each block of groups. The input holds several copies and the result several
/// phases, and each copy or phase has channels of every block.
TensorId in_blocks(Builder& builder, TensorId input, const Convolve& conv, Index output_phases,
                   const std::function<TensorId(TensorId, const Convolve&)>& write) {
  const Index blocks = conv.groups / groups_in_block(conv);
  if (blocks == 1) return write(input, conv);
  const Index copies = builder.size(input, 1) / (conv.groups * conv.weights.shape[1]);
  std::vector<TensorId> results;
  for (Index block = 0; block < blocks; ++block) {
    std::vector<TensorId> own;
    for (Index copy = 0; copy < copies; ++copy)
      take_part(builder, {input}, (copy * blocks) + block, copies * blocks, own);
    results.push_back(write(builder.concat(own, 1), block_of(conv, block, blocks)));
  }
  std::vector<TensorId> pieces;
  for (Index phase = 0; phase < output_phases; ++phase)
    take_part(builder, results, phase, output_phases, pieces);
  return builder.concat(pieces, 1);
}

/// Output column w reads from column `w * stride` on. Only a grouped kernel has a stride.
TensorId apply(Builder& builder, Folded x, const Convolve& conv, const Kernel& kernel,
               const Signal& output, SlidingOptions options) {
  const Layout layout = x.layout;
  const bool grouped = keeps_groups(conv, options.method);
  const Index stride = grouped ? conv.taps.stride : 1;
  const Index outputs_per_column = layout.phases * conv.taps.upsample * stride / conv.taps.stride;
  const Index last_read = ((output.length - 1) / outputs_per_column * stride) +
                          kernel.halo.with(kernel.columns()).end - 1 + kernel.reach();
  if (last_read >= x.length / layout.phases && !conv.repeats_edges)
    x = with_zero_tail(builder, x, options.alignment);

  const Extent extent = extent_of(kernel, x, conv, stride, options);
  const Shape pads = along_time(layout, extent.padding, 0);
  Layout result = layout;
  result.phases = 1;
  result.width = ((extent.width + (2 * extent.padding) - kernel.reach() - 1) / stride) + 1;
  const auto write = [&](TensorId input, const Convolve& part) {
    const Weights weights = kernel_weights(part, kernel, !grouped, layout.columns);
    Node node{.op = "Conv",
              .inputs = {input, builder.constant(weights, output.type)},
              .attributes = {{"kernel_shape", along_time(layout, kernel.size, 1)},
                             {"dilations", along_time(layout, kernel.dilation, 1)},
                             {"strides", along_time(layout, stride, 1)},
                             {"pads", Shape{pads[0], pads[1], pads[0], pads[1]}},
                             {"group", grouped ? part.groups : 1}}};
    if (part.bias)
      node.inputs.push_back(
          builder.constant(repeat_rows(*part.bias, kernel.output_phases), output.type));
    return builder.compute(std::move(node), result.shape(output.batch, weights.shape[0]),
                           output.grid);
  };
  const TensorId input = joined_copies(builder, x, conv, kernel, extent, options);
  const TensorId y = options.method == Method::Blocks
                         ? in_blocks(builder, input, conv, kernel.output_phases, write)
                         : write(input, conv);
  const Index crop = extent.lead + extent.padding;
  return builder.slice(y, layout.time_axis(), crop, crop + (layout.width / stride));
}

/// One kernel for each run of output phases. A run grows while the next phase reads the same
/// copies, or until the run's channels fill whole tiles.
std::vector<Kernel> kernels_by_phase(Index phases, Index channels,
                                     const std::function<Kernel(Index, Index)>& kernel_of) {
  std::vector<Kernel> kernels;
  Span halo;
  for (Index first = 0; first < phases; first += kernels.back().output_phases) {
    const auto reads_the_same = [&](Index phase) {
      return kernel_of(phase, phase + 1).copies == kernel_of(phase - 1, phase).copies;
    };
    Index end = first + 1;
    while (end < phases && ((end - first) * channels % kTileDepth != 0 || reads_the_same(end)))
      ++end;
    kernels.push_back(kernel_of(first, end));
    halo = halo.with(kernels.back().columns());
  }
  for (Kernel& kernel : kernels) kernel.halo = halo;
  return kernels;
}

}  // namespace

Layout input_layout(const Convolve& conv, const Layout& stage, Method method) {
  Layout layout = stage;
  layout.phases *= conv.taps.stride;
  return keeps_groups(conv, method) ? layout.unphased() : layout;
}

Folded convolve(Builder& builder, Folded x, const Convolve& conv, const Signal& output,
                SlidingOptions options) {
  const Taps& taps = conv.taps;
  Layout layout = x.layout;
  if (!keeps_groups(conv, options.method)) {
    layout.phases = x.layout.phases * taps.upsample / taps.stride;
    const bool whole_tiles = conv.weights.shape[1] * conv.groups % kTileDepth == 0;
    const auto kernel_of = [&](Index first, Index end) {
      return kernel_for(taps_in_phases(taps, first, end - first, x.layout.phases), end - first,
                        x.layout.phases, options.method, whole_tiles);
    };
    const std::vector<Kernel> kernels =
        options.method == Method::ByPhase
            ? kernels_by_phase(layout.phases, output.channels, kernel_of)
            : std::vector{kernel_of(0, layout.phases)};
    std::vector<TensorId> parts;
    parts.reserve(kernels.size());
    for (const Kernel& kernel : kernels)
      parts.push_back(apply(builder, x, conv, kernel, output, options));
    return {builder.concat(parts, 1), layout, output.length};
  }
  // Phases would interleave the groups, so each output phase is a convolution of its own.
  std::vector<TensorId> phases;
  for (Index phase = 0; phase < taps.upsample; ++phase) {
    Kernel kernel = kernel_for(taps_in_phases(taps, phase, 1, 1), 1, 1, options.method, false);
    // A second tap of zero avoids the compiler's fault `lone_depthwise_tap`.
    if (layout.columns && output.grid) kernel.size = std::max<Index>(kernel.size, 2);
    phases.push_back(apply(builder, x, conv, kernel, output, options));
  }
  layout.width /= taps.stride;
  layout.phases = taps.upsample;
  return {builder.concat(phases, 1), layout, output.length};
}

Folded max_pool(Builder& builder, const Folded& x, const MaxPool& pool, const Signal& output) {
  const Taps& taps = pool.taps;
  Layout layout = x.layout;
  const Index needed = layout.width - taps.stride + taps.last() + 1;
  const TensorId haloed = with_halo(builder, x, 0, std::max<Index>(needed - layout.width, 0));
  layout.width /= taps.stride;
  Node node{.op = "MaxPool",
            .inputs = {haloed},
            .attributes = {{"kernel_shape", along_time(layout, taps.count, 1)},
                           {"dilations", along_time(layout, taps.step, 1)},
                           {"strides", along_time(layout, taps.stride, 1)}}};
  return {
      builder.compute(std::move(node), layout.shape(output.batch, output.channels), output.grid),
      layout, output.length};
}

}  // namespace wavefold
