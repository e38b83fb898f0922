#include "timeline/region.h"

#include <algorithm>

#include "graph/ops.h"
#include "htp/sums.h"

namespace wavefold {

Taps taps_along(const Slide& slide, bool is_transposed) {
  if (is_transposed)
    return {.count = slide.kernel,
            .upsample = slide.stride,
            .step = -slide.dilation,
            .offset = slide.pad_before};
  return {.count = slide.kernel,
          .stride = slide.stride,
          .step = slide.dilation,
          .offset = -slide.pad_before,
          .slack = slide.slack};
}

Span samples_read(const Taps& taps, Span outputs) {
  return {ceil_div((taps.stride * outputs.begin) + taps.first(), taps.upsample),
          floor_div((taps.stride * (outputs.end - 1)) + taps.last(), taps.upsample) + 1};
}

Taps taps_of(const Step& step) {
  if (const auto* conv = step.as<Convolve>()) return conv->taps;
  if (const auto* pool = step.as<MaxPool>()) return pool->taps;
  if (const auto* retime = step.as<Retime>()) return {.offset = -retime->delay};
  if (const auto* repeat = step.as<Upsample>()) {
    return {.count = repeat->times, .upsample = repeat->times, .step = -1};
  }
  return {};
}

RowConv as_row_conv(const Convolve& conv, const Signal& input, const Signal& output) {
  const Taps& taps = conv.taps;
  RowConv row{.length = output.length,
              .reach = taps.last() - taps.first(),
              .resamples = taps.stride * taps.upsample > 1,
              .is_depthwise = conv.groups > 1 && conv.weights.shape[1] == 1,
              .is_quantized = input.grid.has_value()};
  if (taps.upsample > 1) {
    row.pad_before = taps.last();
    row.pad_after = ((input.length - 1) * taps.upsample) + 1 - taps.first() - output.length;
  } else {
    row.pad_before = -taps.first();
    row.pad_after = ((output.length - 1) * taps.stride) + taps.last() + 1 - input.length;
  }
  return row;
}

bool is_gelu(const Step& step) {
  const auto* map = step.as<Elementwise>();
  return map != nullptr && map->op == "Gelu";
}

bool has_past(const Step& step) {
  return step.inputs.size() == 2 &&
         (step.as<Convolve>() != nullptr || step.as<Retime>() != nullptr);
}

std::vector<TensorId> side_inputs(const Step& step) {
  if (const auto* across = step.as<AcrossChannels>()) return across->parameters;
  if (const auto* norm = step.as<NormalizeTime>()) return norm->parameters;
  if (const auto* recur = step.as<Recur>()) return recur->parameters;
  if (const auto* pad = step.as<Retime>(); pad != nullptr && pad->value != kNoTensor)
    return {pad->value};
  std::vector<TensorId> tensors;
  if (const auto* map = step.as<Elementwise>()) {
    for (const Operand& operand : map->operands) {
      if (const auto* vector = std::get_if<Conditioning>(&operand))
        tensors.push_back(vector->tensor);
    }
  }
  return tensors;
}

bool may_leave_its_domain(const Step& step) {
  if (const auto* frame = step.as<PerFrame>()) return frame->has_poles;
  const auto* map = step.as<Elementwise>();
  if (map == nullptr) return false;
  return op_named(map->op).has(kHasPoles) ||
         (map->op == "Div" && std::holds_alternative<NextInput>(map->operands.back()));
}

Uses::Uses(const Region& region)
    : producer(region.signals.size(), -1),
      readers(region.signals.size()),
      is_exit(region.signals.size()) {
  for (Index index = 0; index < std::ssize(region.steps); ++index) {
    const Step& step = region.steps[index];
    producer[step.output] = index;
    for (const SignalId input : step.inputs) readers[input].push_back(index);
  }
  for (const Port& exit : region.exits) is_exit[exit.signal] = true;
}

void remove_dead_steps(Region& region) {
  std::vector<bool> needed(region.signals.size());
  for (const Port& exit : region.exits) needed[exit.signal] = true;
  for (auto step = region.steps.rbegin(); step != region.steps.rend(); ++step) {
    if (!needed[step->output]) continue;
    for (const SignalId input : step->inputs) needed[input] = true;
  }
  std::erase_if(region.steps, [&](const Step& step) { return !needed[step.output]; });
  std::erase_if(region.entries, [&](const Port& entry) { return !needed[entry.signal]; });

  std::vector<SignalId> renamed(region.signals.size(), -1);
  std::vector<Signal> signals;
  signals.swap(region.signals);
  for (std::size_t id = 0; id < signals.size(); ++id) {
    if (needed[id]) renamed[id] = region.add(std::move(signals[id]));
  }
  for (Signal& signal : region.signals) {
    if (signal.copy_of >= 0) signal.copy_of = renamed[signal.copy_of];
    if (signal.state_of >= 0) signal.state_of = renamed[signal.state_of];
  }
  for (Step& step : region.steps) {
    step.output = renamed[step.output];
    for (SignalId& input : step.inputs) input = renamed[input];
  }
  for (auto* ports : {&region.entries, &region.exits}) {
    for (Port& port : *ports) port.signal = renamed[port.signal];
  }
}

Index copies_to_pick_from(const Signal& input) {
  return input.grid && element_bytes(input.grid->stored) == 2 ? std::ssize(kWeightsThatCopy) : 1;
}

Convolve channel_picker(const std::vector<Index>& channels, const Signal& input) {
  const Index width = input.channels;
  const Index copies = copies_to_pick_from(input);
  Weights parts = multiples_of(1, {1}, {1}, input.grid);
  if (copies > 1) {
    parts = make_weights(ElementType::Int8,
                         std::vector(kWeightsThatCopy.begin(), kWeightsThatCopy.end()), {copies});
    parts.quantization = {ElementType::Int8, {1.0F / kSumStep}, {0}, 0, input.grid->domain};
  }
  const auto pattern = [channels, width, copies](Index row) {
    std::vector<Index> elements(copies * width, kZero);
    for (Index copy = 0; copy < copies; ++copy) elements[(copy * width) + channels[row]] = copy;
    return elements;
  };
  return {.weights = rearrange(parts, {.shape = {std::ssize(channels), copies * width, 1},
                                       .key = "pick" + key_of(channels),
                                       .start = [](Index) { return 0; },
                                       .pattern = pattern})};
}

}  // namespace wavefold
