#include "timeline/simplify.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "htp/habits.h"

namespace wavefold {
namespace {

/// The step's constant, if it is `op` on a signal and one number.
std::optional<float> scalar_operand(const Step& step, std::string_view op) {
  const auto* map = step.as<Elementwise>();
  if (map == nullptr || map->op != op || map->operands.size() != 2) return std::nullopt;
  const auto* weights = std::get_if<Weights>(&map->operands[1]);
  if (weights == nullptr && (op == "Add" || op == "Mul"))
    weights = std::get_if<Weights>(map->operands.data());
  if (weights == nullptr || weights->shape[0] != 1) return std::nullopt;
  return to_floats(*weights)[0];
}

bool applies(const Step* step, std::string_view op, double constant) {
  const auto value = step == nullptr ? std::nullopt : scalar_operand(*step, op);
  return value && std::abs(*value - constant) < 1e-6;
}

/// The other factor, if the step multiplies `factor` by a second signal. Otherwise -1.
SignalId other_factor(const Step* step, SignalId factor) {
  const auto* map = step == nullptr ? nullptr : step->as<Elementwise>();
  if (map == nullptr || map->op != "Mul" || step->inputs.size() != 2) return -1;
  return step->inputs[step->inputs[0] == factor ? 1 : 0];
}

/// x * (1 + erf(x / sqrt(2))) / 2, with the half at any of its three places.
void recognise_gelu(Region& region, const Uses& uses, const Step& erf) {
  const auto writer = [&](SignalId id) -> Step* {
    return id < 0 || uses.producer[id] < 0 ? nullptr : &region.steps[uses.producer[id]];
  };
  const auto after = [&](const Step* step) -> Step* {
    const Index reader = step == nullptr ? -1 : uses.only_reader(step->output);
    return reader < 0 || !is_plain_float(region, region.steps[reader]) ? nullptr
                                                                       : &region.steps[reader];
  };
  const Step* scaled = writer(erf.inputs[0]);
  if (!applies(scaled, "Div", std::numbers::sqrt2) &&
      !applies(scaled, "Mul", 1 / std::numbers::sqrt2))
    return;
  const SignalId x = scaled->inputs[0];
  const Step* gate = after(&erf);
  if (!applies(gate, "Add", 1)) return;
  const bool gate_is_halved = applies(after(gate), "Mul", 0.5);
  if (gate_is_halved) gate = after(gate);
  Step* last = after(gate);
  const SignalId factor = other_factor(last, gate->output);
  if (!gate_is_halved && factor == x) {
    last = after(last);
    if (!applies(last, "Mul", 0.5)) return;
  } else if (gate_is_halved
                 ? factor != x
                 : !applies(writer(factor), "Mul", 0.5) || writer(factor)->inputs[0] != x) {
    return;
  }
  last->operation = Elementwise{.op = "Gelu"};
  last->inputs = {x};
}

bool fuses_as_written(const Region& region, const Uses& uses, const Step& step) {
  const Index writer = uses.producer[step.inputs[0]];
  const auto* conv = writer < 0 ? nullptr : region.steps[writer].as<Convolve>();
  if (conv == nullptr || conv->groups > 1 || conv->taps.upsample > 1) return false;
  // ONNX Runtime would move the Transpose between the Conv and its activation, preventing fusion.
  if (region.signals[step.output].is_transposed) return false;
  const Step& convolution = region.steps[writer];
  return fuses_activation(as_row_conv(*conv, region.signals[convolution.inputs[0]],
                                      region.signals[convolution.output]));
}

}  // namespace

bool is_plain_float(const Region& region, const Step& step) {
  const auto is_plain = [&](SignalId id) {
    return region.signals[id].type == ElementType::Float32 && !region.signals[id].grid;
  };
  return is_plain(step.output) && std::ranges::all_of(step.inputs, is_plain);
}

void replace_signals(Region& region, const std::vector<SignalId>& replacement) {
  for (Step& step : region.steps) {
    for (SignalId& input : step.inputs) input = replacement[input];
  }
  for (Port& exit : region.exits) exit.signal = replacement[exit.signal];
  remove_dead_steps(region);
}

void recognise_activations(Region& region) {
  const Uses uses(region);
  for (Step& step : region.steps) {
    const auto* map = step.as<Elementwise>();
    if (map != nullptr && map->op == "Erf" && is_plain_float(region, step)) {
      recognise_gelu(region, uses, step);
    } else if (scalar_operand(step, "Pow") == 2.0F) {
      step.operation = Elementwise{.op = "Mul", .operands = {NextInput(), NextInput()}};
      step.inputs = {step.inputs[0], step.inputs[0]};
    }
  }
  remove_dead_steps(region);
}

void allow_gelu_fusion(Region& region) {
  // A fused GELU is noisier. Fusing one more GELU for every five that the source fuses costs 0.8
  // dB.
  constexpr std::size_t kFusedForEachNew = 5;
  const Uses uses(region);
  std::vector<Step*> precise;
  std::size_t fused = 0;
  for (Step& step : region.steps) {
    if (!is_gelu(step)) continue;
    if (fuses_as_written(region, uses, step)) {
      std::get<Elementwise>(step.operation).may_fuse = true;
      ++fused;
    } else {
      precise.push_back(&step);
    }
  }
  std::ranges::stable_sort(precise, std::greater<>(), [&](const Step* step) {
    return region.signals[step->output].length * region.signals[step->output].channels;
  });
  precise.resize(std::min(precise.size(), fused / kFusedForEachNew));
  for (Step* step : precise) std::get<Elementwise>(step->operation).may_fuse = true;
}

void simplify(Region& region, Precision precision) {
  remove_dead_steps(region);
  recognise_activations(region);
  allow_gelu_fusion(region);
  absorb_movement(region);
  fold_arithmetic(region, precision != Precision::Float16);
  absorb_movement(region);  // A folded factor may have stood between a convolution and its crop.
  absorb_past(region);
}

}  // namespace wavefold
