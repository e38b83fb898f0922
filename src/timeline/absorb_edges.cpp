#include "timeline/simplify.h"

namespace wavefold {
namespace {

// A longer kernel may be fastest in a layout of its own, and such layouts pad only with zeros.
constexpr Index kMostTaps = 15;

}  // namespace

Region with_edges_absorbed(Region region) {
  const Uses uses(region);
  bool has_changed = false;
  for (Step& step : region.steps) {
    auto* conv = std::get_if<Convolve>(&step.operation);
    const SignalId padded = step.inputs[0];
    if (conv == nullptr || conv->taps.count > kMostTaps || has_past(step) ||
        uses.producer[padded] < 0) {
      continue;
    }
    const Step& writer = region.steps[uses.producer[padded]];
    const auto* pad = writer.as<Retime>();
    if (pad == nullptr || pad->mode != "edge" || has_past(writer)) continue;
    const Index length = region.signals[padded].length;
    const bool keeps_all =
        pad->delay >= 0 && length >= region.signals[writer.inputs[0]].length + pad->delay;
    const Span read = samples_read(conv->taps, {0, region.signals[step.output].length});
    if (!keeps_all || read.begin < 0 || read.end > length) continue;
    conv->taps.offset -= pad->delay * conv->taps.upsample;
    conv->repeats_edges = has_changed = true;
    step.inputs = writer.inputs;
  }
  if (has_changed) remove_dead_steps(region);
  return region;
}

}  // namespace wavefold
