#include <algorithm>
#include <numeric>
#include <utility>

#include "timeline/simplify.h"

namespace wavefold {
namespace {

bool is_contiguous(const std::vector<Index>& channels) {
  return std::ranges::adjacent_find(channels, [](Index a, Index b) { return b != a + 1; }) ==
         channels.end();
}

const Step* writer_of(const Region& region, const Uses& uses, SignalId id) {
  return uses.producer[id] < 0 ? nullptr : &region.steps[uses.producer[id]];
}

/// Makes a selection read its channels from the signal that first held them, bypassing earlier
/// selections and joins.
void select_at_source(const Region& region, const Uses& uses, Step& step, SelectChannels& select) {
  while (const Step* writer = writer_of(region, uses, step.inputs[0])) {
    if (const auto* earlier = writer->as<SelectChannels>()) {
      for (Index& channel : select.channels) channel = earlier->channels[channel];
      step.inputs[0] = writer->inputs[0];
      continue;
    }
    if (writer->as<JoinChannels>() == nullptr) return;
    const auto [lowest, highest] = std::ranges::minmax(select.channels);
    auto part = writer->inputs.begin();
    Index start = 0;
    for (; start + region.signals[*part].channels <= lowest; ++part)
      start += region.signals[*part].channels;
    const Signal& source = region.signals[*part];
    if (highest >= start + source.channels || source.grid != region.signals[step.output].grid)
      return;
    for (Index& channel : select.channels) channel -= start;
    step.inputs[0] = *part;
  }
}

void shorten_selections(Region& region) {
  const Uses uses(region);
  std::vector<SignalId> replacement(region.signals.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  for (Step& step : region.steps) {
    auto* select = std::get_if<SelectChannels>(&step.operation);
    if (select == nullptr) continue;
    select_at_source(region, uses, step, *select);
    if (std::ssize(select->channels) == region.signals[step.inputs[0]].channels &&
        is_contiguous(select->channels)) {
      replacement[step.output] = replacement[step.inputs[0]];
    }
  }
  replace_signals(region, replacement);
}

/// Weights for the input that `channels` were selected from.
Weights before_selection(const Weights& weights, const std::vector<Index>& channels,
                         Index available) {
  const Index taps = weights.shape[2];
  const Index row_size = weights.shape[1] * taps;
  const auto pattern = [=](Index) {
    std::vector<Index> elements(available * taps, kZero);
    for (Index i = 0; i < row_size; ++i) elements[(channels[i / taps] * taps) + (i % taps)] = i;
    return elements;
  };
  return rearrange(weights, {.shape = {weights.shape[0], available, taps},
                             .key = "unselect" + key_of(channels),
                             .start = [=](Index row) { return row * row_size; },
                             .channel = std::identity(),
                             .rows_per_pattern = weights.shape[0],
                             .pattern = pattern});
}

void absorb_into_reader(const Region& region, const Step& writer, Step& step, Convolve& conv) {
  const Signal& source = region.signals[writer.inputs[0]];
  if (const auto* pad = writer.as<Retime>()) {
    const bool keeps_all =
        pad->delay >= 0 && region.signals[writer.output].length >= source.length + pad->delay;
    if (!keeps_all || pad->mode != "constant" || pad->value != kNoTensor) return;
    conv.taps.offset -= pad->delay * conv.taps.upsample;
    step.inputs = writer.inputs;
  } else if (const auto* select = writer.as<SelectChannels>()) {
    if (conv.groups != 1 || std::ssize(select->channels) != source.channels) return;
    conv.weights = before_selection(conv.weights, select->channels, source.channels);
    step.inputs = writer.inputs;
  }
}

/// The convolution that gives the step's output directly.
std::optional<Convolve> absorbed_into_writer(const Region& region, Convolve conv,
                                             const Step& step) {
  if (const auto* crop = step.as<Retime>()) {
    if (crop->delay > 0 ||
        region.signals[step.output].length - crop->delay > region.signals[step.inputs[0]].length) {
      return std::nullopt;
    }
    conv.taps.offset -= crop->delay * conv.taps.stride;
    return conv;
  }
  const auto* select = step.as<SelectChannels>();
  if (select == nullptr || conv.groups != 1) return std::nullopt;
  conv.weights = select_rows(conv.weights, select->channels);
  if (conv.bias) conv.bias = select_rows(*conv.bias, select->channels);
  return conv;
}

/// Turns each selection of non-contiguous channels into a 1x1 convolution, since the matrix unit
/// shuffles channels far faster than a strided Slice does.
void pick_by_convolution(Region& region) {
  for (Step& step : std::exchange(region.steps, {})) {
    const auto* select = step.as<SelectChannels>();
    if (select != nullptr && !is_contiguous(select->channels)) {
      Signal input = region.signals[step.inputs[0]];
      step.operation = channel_picker(select->channels, input);
      if (const Index copies = copies_to_pick_from(input); copies > 1) {
        input.channels *= copies;
        const SignalId joined = region.add(std::move(input));
        region.steps.push_back(
            {JoinChannels(), std::vector(copies, step.inputs[0]), joined, step.layer});
        step.inputs = {joined};
      }
    }
    region.steps.push_back(std::move(step));
  }
}

}  // namespace

void absorb_movement(Region& region) {
  shorten_selections(region);
  const Uses uses(region);
  for (Step& step : region.steps) {
    const Step* writer = writer_of(region, uses, step.inputs[0]);
    if (writer == nullptr) continue;
    if (auto* conv = std::get_if<Convolve>(&step.operation)) {
      absorb_into_reader(region, *writer, step, *conv);
    } else if (writer->as<Convolve>() != nullptr && uses.only_reader(writer->output) >= 0) {
      if (auto whole = absorbed_into_writer(region, *writer->as<Convolve>(), step)) {
        step = {.operation = std::move(*whole),
                .inputs = writer->inputs,
                .output = step.output,
                .layer = writer->layer};
      }
    }
  }
  pick_by_convolution(region);
  remove_dead_steps(region);
}

}  // namespace wavefold
