#include "timeline/stages.h"

#include <algorithm>

#include "graph/partition.h"

namespace wavefold {
namespace {

constexpr Index kThinChannels = 16;

bool shares_layout(const Step& step, const Signal& input, const Signal& output) {
  const Taps taps = taps_of(step);
  if (input.state_of >= 0 || output.state_of >= 0) return false;
  if (taps.stride > 1 || taps.upsample > 1) return false;
  const auto [shorter, longer] = std::minmax(input.length, output.length);
  if (longer > shorter + (shorter / 4)) return false;
  // A signal of few channels needs many phases to fill a tile, and a wide one does not, so a
  // convolution between the two starts a new stage.
  const auto [thinner, wider] = std::minmax(input.channels, output.channels);
  return step.as<Convolve>() == nullptr || thinner >= kThinChannels || wider < 4 * thinner;
}

/// The signal whose stage the step runs in. A step runs at the lower of its two rates, and holds
/// the samples at the higher rate as phases.
SignalId pace_setter(const Step& step) {
  const bool at_input = taps_of(step).upsample > 1 || step.as<ReduceTime>() != nullptr;
  return at_input ? step.inputs[0] : step.output;
}

/// Merges the stages of a network that goes up to a higher rate and back many times, as
/// anti-aliased activations do. Each round trip would otherwise add two stages, and giving those
/// stages different layouts could only slow the network.
void join_round_trips(const Region& region, Partition& parts) {
  std::map<Shape, SignalId> reached;
  const auto key = [&](SignalId from, Index up, Index down, SignalId to) {
    const Signal& end = region.signals[to];
    return Shape{parts.find(from), up, down, end.length, end.channels};
  };
  for (const Step& step : region.steps) {
    const Taps taps = taps_of(step);
    if (taps.stride * taps.upsample == 1) continue;
    const SignalId input = step.inputs[0];
    const auto there = key(input, taps.upsample, taps.stride, step.output);
    parts.join(step.output, reached.try_emplace(there, step.output).first->second);
    reached.try_emplace(key(step.output, taps.stride, taps.upsample, input), input);
  }
}

}  // namespace

Index frame_length(const Region& region, const Step& step) {
  if (step.as<Convolve>() == nullptr && step.as<MaxPool>() == nullptr) return 1;
  const Taps taps = taps_of(step);
  return std::max(ceil_div(region.signals[step.inputs[0]].length, taps.stride),
                  ceil_div(region.signals[step.output].length, taps.upsample));
}

Stages find_stages(const Region& region) {
  Partition parts(region.signals.size());
  for (SignalId id = 0; id < std::ssize(region.signals); ++id) {
    if (region.signals[id].copy_of >= 0) parts.join(id, region.signals[id].copy_of);
    if (region.signals[id].state_of >= 0) parts.join(id, region.signals[id].state_of);
  }
  for (const Step& step : region.steps) {
    for (const SignalId input : step.inputs) {
      if (shares_layout(step, region.signals[input], region.signals[step.output]))
        parts.join(input, step.output);
    }
  }
  join_round_trips(region, parts);
  Stages stages;
  for (SignalId id = 0; id < std::ssize(region.signals); ++id) {
    const Index first = parts.find(id);
    stages.of_signal.push_back(first == id ? std::ssize(stages.all) : stages.of_signal[first]);
    Stage& stage = first == id ? stages.all.emplace_back() : stages.all[stages.of_signal[id]];
    stage.is_chunked |= region.signals[id].copy_of >= 0;
    if (first == id) stage.first_signal = id;
    if (region.signals[id].state_of >= 0) continue;
    stage.length = std::max(stage.length, region.signals[id].length);
    stage.channels = std::max(stage.channels, region.signals[id].channels);
    stage.batch = std::max(stage.batch, region.signals[id].batch);
  }
  for (Index index = 0; index < std::ssize(region.steps); ++index) {
    const Step& step = region.steps[index];
    stages.of_step.push_back(stages.of_signal[pace_setter(step)]);
    Stage& stage = stages.all[stages.of_step.back()];
    stage.steps.push_back(index);
    stage.frame_length = std::max(stage.frame_length, frame_length(region, step));
  }
  return stages;
}

}  // namespace wavefold
