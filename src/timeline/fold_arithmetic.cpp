#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include "graph/ops.h"
#include "timeline/simplify.h"

namespace wavefold {
namespace {

// The chip holds weights in fp16, which overflows above 65504 and loses bits below 2^-14.
constexpr float kLargestWeight = 16384;
constexpr float kSmallestPeak = 1.0F / 1024;
// Moving a factor may scale the signals in between up or down by at most this much.
constexpr float kLargestDetour = 16;

bool is_uniform(const std::vector<float>& values) {
  return std::ranges::count(values, values[0]) == std::ssize(values);
}

bool all_equal(const std::vector<float>& values, float value) {
  return values[0] == value && is_uniform(values);
}

float peak_of(std::span<const float> values) {
  float peak = 0;
  for (const float value : values)
    peak = std::isnan(value) ? HUGE_VALF : std::max(peak, std::abs(value));
  return peak;
}

bool fits_fp16(const Affine& affine) {
  return peak_of(affine.scale) <= kLargestWeight && peak_of(affine.shift) <= kLargestWeight &&
         peak_of(affine.scale) >= kSmallestPeak;
}

std::optional<Affine> as_affine(const Region& region, const Step& step) {
  const auto* map = step.as<Elementwise>();
  if (map == nullptr || map->operands.size() != 2 || !is_plain_float(region, step))
    return std::nullopt;
  const bool constant_first = std::holds_alternative<Weights>(map->operands[0]);
  const auto* weights = std::get_if<Weights>(&map->operands[constant_first ? 0 : 1]);
  const Index channels = region.signals[step.output].channels;
  if (weights == nullptr || weights->quantization ||
      region.signals[step.inputs[0]].channels != channels) {
    return std::nullopt;
  }
  return affine_of(map->op, to_floats(*weights), constant_first, channels);
}

/// The step's factors, if it only scales each channel, and none of them by much.
const std::vector<float>* mild_gains(const Step* step) {
  const auto* affine = step == nullptr ? nullptr : step->as<Affine>();
  const auto is_mild = [](float gain) {
    return std::abs(gain) <= kLargestDetour && std::abs(gain) * kLargestDetour >= 1;
  };
  const bool fits = affine != nullptr && all_equal(affine->shift, 0) &&
                    std::ranges::all_of(affine->scale, is_mild);
  return fits ? &affine->scale : nullptr;
}

bool is_one(float product) { return std::abs(product - 1) < 3e-7F; }

/// Whether the step is a pad or a crop that adds no constant other than zero.
bool only_moves(const Step& step) {
  const auto* retime = step.as<Retime>();
  return retime != nullptr && retime->value == kNoTensor && !has_past(step);
}

Elementwise* binary(Step* step, std::string_view op) {
  auto* map = step == nullptr ? nullptr : std::get_if<Elementwise>(&step->operation);
  return map != nullptr && map->op == op && map->operands.size() == 2 ? map : nullptr;
}

/// If the step is `op` on a signal and a run-time vector with a value for each of `channels`,
/// returns that vector. Otherwise null.
Conditioning* vector_of(Step* step, std::string_view op, Index channels) {
  Elementwise* map = binary(step, op);
  if (map == nullptr || channels == 1) return nullptr;
  for (Operand& operand : map->operands) {
    auto* vector = std::get_if<Conditioning>(&operand);
    if (vector != nullptr && vector->channels == channels && vector->gains.empty()) return vector;
  }
  return nullptr;
}

Affine composed(const Affine& first, Affine second) {
  for (std::size_t c = 0; c < second.scale.size(); ++c) {
    second.shift[c] += second.scale[c] * first.shift[c];
    second.scale[c] *= first.scale[c];
  }
  return second;
}

bool is_float32(const Convolve& conv) {
  return conv.weights.type == ElementType::Float32 &&
         (!conv.bias || conv.bias->type == ElementType::Float32);
}

/// The weights times a factor for each output or input channel. None if the products would not
/// survive fp16 as well as the weights did.
std::optional<Weights> scaled(const Convolve& conv, const std::vector<float>& factors,
                              bool by_output) {
  if (all_equal(factors, 1)) return conv.weights;
  const Weights& source = conv.weights;
  const auto multiply = [source, factors, by_output, groups = conv.groups] {
    std::vector<float> values = to_floats(source);
    auto value = values.begin();
    for (Index output = 0; output < source.shape[0]; ++output) {
      const Index first_input = output / (source.shape[0] / groups) * source.shape[1];
      for (Index input = 0; input < source.shape[1]; ++input) {
        const float factor = factors[by_output ? output : first_input + input];
        for (Index tap = 0; tap < source.shape[2]; ++tap) *value++ *= factor;
      }
    }
    return values;
  };
  const std::vector<float> before = to_floats(source);
  const std::vector<float> after = multiply();
  const Index row_size = source.shape[1] * source.shape[2];
  for (Index start = 0; start < std::ssize(after); start += row_size) {
    const float peak = peak_of(std::span(after).subspan(start, row_size));
    const float was = peak_of(std::span(before).subspan(start, row_size));
    if (peak > kLargestWeight || (peak > 0 && peak < kSmallestPeak && peak < was / 4))
      return std::nullopt;
  }
  return Weights{.shape = source.shape,
                 .data = [multiply] { return to_bytes(multiply()); },
                 .key = source.key +
                        (by_output ? "outputs" : "inputs" + std::to_string(conv.groups)) +
                        key_of(factors)};
}

class Folder {
 public:
  Folder(Region& region, bool will_be_quantized)
      : region_(region), common_factors_only_(will_be_quantized) {}

  void drop_identities() {
    std::vector<SignalId> replacement(region_.signals.size());
    std::iota(replacement.begin(), replacement.end(), 0);
    for (Step& step : region_.steps) {
      if (auto affine = as_affine(region_, step); affine && may_fold(*affine))
        step.operation = std::move(*affine);
      const auto* affine = step.as<Affine>();
      if (affine != nullptr && all_equal(affine->scale, 1) && all_equal(affine->shift, 0)) {
        replacement[step.output] = replacement[step.inputs[0]];
      }
    }
    replace_signals(region_, replacement);
  }

  /// x + b * f(a * x), as in Snake, becomes (a * x + a * b * f(a * x)) / a. The outer factors can
  /// then fold into weights, and if b is 1 / a, no factor is left on f.
  void factor_out() {
    Uses uses(region_);
    std::vector<std::pair<Index, Step>> added;
    for (Index index = 0; index < std::ssize(region_.steps); ++index) {
      Step& sum = region_.steps[index];
      if (binary(&sum, "Add") == nullptr || sum.inputs.size() != 2 || !is_plain_float(region_, sum))
        continue;
      Index reader = uses.only_reader(sum.output);
      if (reader >= 0 && only_moves(region_.steps[reader]))
        reader = uses.only_reader(region_.steps[reader].output);
      if (reader < 0 || region_.steps[reader].as<Convolve>() == nullptr) continue;
      auto last = factor_out(uses, sum, sum.inputs[0], sum.inputs[1]);
      if (!last) last = factor_out(uses, sum, sum.inputs[1], sum.inputs[0]);
      if (last) added.emplace_back(index + 1, std::move(*last));
    }
    for (auto& [index, step] : std::views::reverse(added))
      region_.steps.insert(region_.steps.begin() + index, std::move(step));
  }

  /// (x * g + b) * a, with run-time vectors g and b as in AdaIN, becomes x * (g * a) + b * a.
  void fold_into_vectors() {
    const Uses uses(region_);
    for (Step& step : region_.steps) {
      const std::vector<float>* gains = mild_gains(&step);
      if (gains == nullptr) continue;
      const Index channels = std::ssize(*gains);
      Step* writer = private_writer(uses, step);
      Conditioning* bias = vector_of(writer, "Add", channels);
      Conditioning* gain =
          vector_of(bias == nullptr ? writer : private_writer(uses, *writer), "Mul", channels);
      if (gain == nullptr) continue;
      gain->gains = *gains;
      if (bias != nullptr) bias->gains = *gains;
      std::ranges::fill(std::get<Affine>(step.operation).scale, 1.0F);
    }
  }

  void fold_into_writers() {
    const Uses uses(region_);
    for (Step& step : region_.steps) {
      const auto* affine = step.as<Affine>();
      const Step* writer = private_writer(uses, step);
      if (affine == nullptr || writer == nullptr) continue;
      std::optional<Operation> whole;
      if (const auto* first = writer->as<Affine>();
          first != nullptr && fits_fp16(composed(*first, *affine))) {
        whole = composed(*first, *affine);
      } else if (const auto* conv = writer->as<Convolve>(); conv != nullptr && is_float32(*conv)) {
        whole = followed_by(*conv, *affine);
      }
      if (whole) {
        step = {.operation = std::move(*whole),
                .inputs = writer->inputs,
                .output = step.output,
                .layer = writer->layer};
      }
    }
    remove_dead_steps(region_);
  }

  /// Folds a factor into the weights of the convolution that follows it. Any factor can move past
  /// padding, and a positive factor past Relu and LeakyRelu too.
  void fold_into_readers() {
    const Uses uses(region_);
    for (Step& step : region_.steps) {
      auto* conv = std::get_if<Convolve>(&step.operation);
      if (conv == nullptr || has_past(step) || !is_float32(*conv) || !is_plain_float(region_, step))
        continue;
      Step* reader = &step;
      Step* writer = private_writer(uses, step);
      if (writer != nullptr && only_moves(*writer)) {
        reader = writer;
        writer = private_writer(uses, *reader);
      }
      const auto* map = writer == nullptr ? nullptr : writer->as<Elementwise>();
      const bool rectifies = map != nullptr && op_named(map->op).has(kRectifies);
      if (rectifies) {
        reader = writer;
        writer = private_writer(uses, *reader);
      }
      const auto* affine = writer == nullptr ? nullptr : writer->as<Affine>();
      if (affine == nullptr || !all_equal(affine->shift, 0) || !may_fold(*affine)) continue;
      if (rectifies && std::ranges::min(affine->scale) <= 0) continue;
      if (auto weights = scaled(*conv, affine->scale, false)) {
        conv->weights = std::move(*weights);
        reader->inputs = writer->inputs;
      }
    }
    remove_dead_steps(region_);
  }

 private:
  /// Scales `sum` by the inner factor, and returns the step that must follow to undo that.
  std::optional<Step> factor_out(Uses& uses, Step& sum, SignalId x, SignalId term) {
    const Index last = uses.producer[term];
    const Signal plain = region_.signals[x];
    if (last < 0 || uses.only_reader(term) < 0 || mild_gains(&region_.steps[last]) == nullptr ||
        plain.batch != region_.signals[term].batch || plain.length != region_.signals[term].length)
      return std::nullopt;
    std::vector<float>& outer = std::get<Affine>(region_.steps[last].operation).scale;
    for (const Index first : uses.readers[x]) {
      const Step& grow = region_.steps[first];
      const std::vector<float>* inner = mild_gains(&grow);
      if (first >= last || inner == nullptr || inner->size() != outer.size()) continue;
      std::vector<float> product(outer.size());
      std::ranges::transform(*inner, outer, product.begin(), std::multiplies());
      const bool cancels = std::ranges::all_of(product, is_one);
      // Unless the factors cancel, this saves a step only if the inner factor can then fold into
      // the producer of x.
      if (!cancels && (uses.readers[x].size() > 2 || uses.is_exit[x])) continue;
      Affine undo = std::get<Affine>(grow.operation);
      for (float& gain : undo.scale) gain = 1 / gain;
      if (cancels) undo.scale = outer;
      outer = cancels ? std::vector<float>(outer.size(), 1) : product;
      sum.inputs = {grow.output, term};
      uses.readers[grow.output].push_back(uses.producer[sum.output]);
      const SignalId output = std::exchange(sum.output, region_.add(region_.signals[sum.output]));
      return Step{std::move(undo), {sum.output}, output, sum.layer};
    }
    return std::nullopt;
  }

  [[nodiscard]] bool may_fold(const Affine& affine) const {
    return !common_factors_only_ || is_uniform(affine.scale);
  }

  /// The plain float step whose output only `step` reads.
  Step* private_writer(const Uses& uses, const Step& step) {
    const SignalId input = step.inputs[0];
    if (uses.producer[input] < 0 || uses.only_reader(input) < 0) return nullptr;
    Step& writer = region_.steps[uses.producer[input]];
    return is_plain_float(region_, writer) ? &writer : nullptr;
  }

  Region& region_;
  bool common_factors_only_;
};

}  // namespace

std::optional<Affine> affine_of(std::string_view op, const std::vector<float>& values,
                                bool constant_first, Index channels) {
  Affine affine{.scale = std::vector<float>(channels, 1), .shift = std::vector<float>(channels, 0)};
  for (Index c = 0; c < channels; ++c) {
    const float value = values[c % values.size()];
    if (op == "Mul") {
      affine.scale[c] = value;
    } else if (op == "Div" && !constant_first && value != 0) {
      affine.scale[c] = 1 / value;
    } else if (op == "Add") {
      affine.shift[c] = value;
    } else if (op == "Sub") {
      affine.scale[c] = constant_first ? -1 : 1;
      affine.shift[c] = constant_first ? value : -value;
    } else {
      return std::nullopt;
    }
  }
  return fits_fp16(affine) ? std::optional(affine) : std::nullopt;
}

std::optional<Convolve> followed_by(Convolve conv, const Affine& affine) {
  const Index channels = std::ssize(affine.scale);
  const Affine bias{.scale = affine.scale,
                    .shift = conv.bias ? to_floats(*conv.bias) : std::vector<float>(channels)};
  const std::vector<float> shift = composed(bias, affine).shift;
  auto weights = scaled(conv, affine.scale, true);
  if (!weights || peak_of(shift) > kLargestWeight) return std::nullopt;
  conv.weights = std::move(*weights);
  conv.bias = float_weights(shift, {channels});
  return conv;
}

void fold_arithmetic(Region& region, bool will_be_quantized) {
  Folder folder(region, will_be_quantized);
  folder.drop_identities();
  if (!will_be_quantized) {
    folder.factor_out();
    folder.fold_into_vectors();
    folder.drop_identities();
  }
  folder.fold_into_writers();
  folder.fold_into_readers();
}

}  // namespace wavefold
