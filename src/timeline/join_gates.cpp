// tanh(a) * sigmoid(b) is tanh(a) * (tanh(b / 2) + 1) / 2, so one Tanh can serve both halves.
#include <algorithm>

#include "timeline/simplify.h"

namespace wavefold {
namespace {

/// The selection whose channels go through `op`, and through nothing else, to give `id`.
const Step* selection_behind(const Region& region, const Uses& uses, SignalId id,
                             std::string_view op) {
  const auto private_writer = [&](SignalId of) -> const Step* {
    if (uses.producer[of] < 0 || uses.only_reader(of) < 0) return nullptr;
    const Step& writer = region.steps[uses.producer[of]];
    return is_plain_float(region, writer) ? &writer : nullptr;
  };
  const Step* activation = private_writer(id);
  const auto* map = activation == nullptr ? nullptr : activation->as<Elementwise>();
  if (map == nullptr || map->op != op) return nullptr;
  const Step* selection = private_writer(activation->inputs[0]);
  return selection != nullptr && selection->as<SelectChannels>() != nullptr ? selection : nullptr;
}

/// The selections of the signal and of its gate, if the step multiplies two halves of one source.
std::optional<std::pair<Step, Step>> halves_of(const Region& region, const Uses& uses,
                                               const Step& step) {
  const auto* map = step.as<Elementwise>();
  if (map == nullptr || map->op != "Mul" || step.inputs.size() != 2 ||
      !is_plain_float(region, step))
    return std::nullopt;
  for (const std::size_t first : {0, 1}) {
    const Step* signal = selection_behind(region, uses, step.inputs[first], "Tanh");
    const Step* gate = selection_behind(region, uses, step.inputs[1 - first], "Sigmoid");
    if (signal == nullptr || gate == nullptr || signal->inputs != gate->inputs) continue;
    const auto& mine = signal->as<SelectChannels>()->channels;
    const auto& other = gate->as<SelectChannels>()->channels;
    if (mine.size() == other.size() &&
        2 * std::ssize(mine) == region.signals[gate->inputs[0]].channels &&
        std::ranges::find_first_of(mine, other) == mine.end()) {
      return std::pair(*signal, *gate);
    }
  }
  return std::nullopt;
}

Affine uniform(Index channels, float scale, float shift) {
  return {std::vector(channels, scale), std::vector(channels, shift)};
}

}  // namespace

std::optional<Region> with_joined_gates(const Region& source) {
  const Uses uses(source);
  Region region = source;
  region.steps.clear();
  for (const Step& step : source.steps) {
    const auto halves = halves_of(source, uses, step);
    if (!halves) {
      region.steps.push_back(step);
      continue;
    }
    region.has_joined_gates = true;
    const auto& [signal, gate] = *halves;
    const auto add = [&](Operation operation, std::vector<SignalId> inputs, SignalId like) {
      const SignalId output = region.add(source.signals[like]);
      region.steps.push_back({std::move(operation), std::move(inputs), output, step.layer});
      return output;
    };
    const SignalId both = gate.inputs[0];
    const Index channels = source.signals[step.output].channels;
    Affine halving = uniform(2 * channels, 1, 0);
    for (const Index channel : gate.as<SelectChannels>()->channels) halving.scale[channel] = 0.5F;
    const SignalId squashed = add(Elementwise{.op = "Tanh"}, {add(halving, {both}, both)}, both);
    const SignalId opening =
        add(uniform(channels, 1, 1), {add(gate.operation, {squashed}, step.output)}, step.output);
    const SignalId doubled =
        add(step.operation, {add(signal.operation, {squashed}, step.output), opening}, step.output);
    region.steps.push_back({uniform(channels, 0.5F, 0), {doubled}, step.output, step.layer});
  }
  if (!region.has_joined_gates) return std::nullopt;
  remove_dead_steps(region);
  fold_arithmetic(region, false);
  return region;
}

}  // namespace wavefold
