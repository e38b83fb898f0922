#include "respell/range.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <sstream>

#include "graph/operands.h"
#include "graph/ops.h"

namespace wavefold {
namespace {

// These constants are exponents of two. A tensor that is too large is scaled to a peak of 2^12, and
// one that is too small to a peak of 1, which leaves room for louder input.
constexpr int kLoweredPeak = 12;
// Below this peak most of a tensor is subnormal.
constexpr int kFaintPeak = -12;
// A Log or a division also depends on the smallest value, which keeps only a few bits below this.
constexpr int kFaintLeast = -20;
// A tensor with a peak above this gains too little from being scaled up.
constexpr int kWorthRaising = -4;
// A peak that is still below kLostPeak is reported as a hazard, and so is a value below kLostValue,
// which rounds to zero.
constexpr int kLostPeak = -18;
constexpr int kLostValue = -24;
constexpr int kLargestFactor = 14;
constexpr int kDeepest = 64;

bool is_any_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op) > 0;
}

bool needs_small_values(const Node& node, TensorId operand) {
  return is_any_of(node, {"Log", "Sqrt", "Reciprocal", "Pow"}) ||
         (node.op == "Div" && input_at(node, 1) == operand);
}

/// Whether scaling the first operand by a positive factor scales the result by the same factor.
bool is_linear(const Node& node) {
  const Op& op = op_of(node);
  return op.has(kRectifies) || op.family == Family::Reshape || op.family == Family::Pool ||
         is_any_of(node, {"Abs",
                          "Neg",
                          "PRelu",
                          "Transpose",
                          "Slice",
                          "Gather",
                          "Expand",
                          "Tile",
                          "Resize",
                          "ReduceSum",
                          "ReduceMean",
                          "ReduceMax",
                          "ReduceMin",
                          "ReduceL1",
                          "ReduceL2",
                          "CumSum",
                          "GlobalAveragePool",
                          "GlobalMaxPool",
                          "STFT",
                          "DFT",
                          "Col2Im"});
}

/// The operands that must share one scale with the result, as in a sum. Empty for an op with no
/// such operands.
std::vector<std::size_t> operands_of_sum(const Node& node) {
  if (node.op == "Where") return {1, 2};
  if (node.op == "Pad") return {0, 2};
  if (!is_any_of(node, {"Add", "Sub", "Sum", "Mean", "Max", "Min", "Concat", "Clip"})) return {};
  const Shape all = first_integers(std::ssize(node.inputs));
  return {all.begin(), all.end()};
}

Range range_of(const Graph& graph, const Ranges& ranges, TensorId id) {
  if (id == kNoTensor) return {};
  const Tensor& tensor = graph.tensors[id];
  if (tensor.type != ElementType::Float32 || tensor.quantization) return {};
  if (!tensor.data) {
    const auto found = ranges.find(tensor.name);
    return found == ranges.end() || !std::isfinite(found->second.peak) ? Range() : found->second;
  }
  Range range;
  for (const float value : to_floats({.data = tensor.data}))
    range.peak = std::max(range.peak, std::abs(value));
  return range;
}

/// Whether the node reads a huge constant. Such a constant stands for infinity, as in a mask, so it
/// is harmless if it overflows.
bool has_mask_constant(const Graph& graph, const Node& node) {
  constexpr float kLargestTerm = 1e8;
  const auto is_huge = [&](TensorId id) {
    const Tensor& tensor = graph.tensors[id];
    return tensor.data && tensor.type == ElementType::Float32 &&
           std::ranges::any_of(to_floats({.data = tensor.data}), [](float value) {
             return value < -kLargestFp16 || value > kLargestTerm;
           });
  };
  return is_any_of(node, {"Where", "Add", "Sub", "Mul", "Pad", "Concat", "Expand"}) &&
         std::ranges::any_of(reads_of(node), is_huge);
}

/// Whether the loudest input is within a factor of 16 of full scale, as float audio or as 16-bit
/// samples. Otherwise a tensor may be small only because the sample input is quiet, and scaling the
/// tensor up would make it overflow on an ordinary input.
bool is_near_full_scale(const Graph& graph, const Ranges& ranges) {
  constexpr float kHeadroom = 16;
  constexpr float kFullScaleOf16Bits = 32768;
  float loudest = 0;
  for (const TensorId id : graph.inputs)
    loudest = std::max(loudest, range_of(graph, ranges, id).peak);
  return (loudest < 1 && kHeadroom * loudest >= 1) || kHeadroom * loudest >= kFullScaleOf16Bits;
}

/// A tensor "at exponent e" holds the source's values times 2^e.
class Rescaler {
 public:
  Rescaler(Speller& speller, Ranges& ranges)
      : speller_(speller),
        ranges_(ranges),
        may_raise_(is_near_full_scale(speller.source, ranges)) {}

  /// Whether the node's output is within fp16's range while an operand, or a square inside the
  /// node, is not.
  [[nodiscard]] bool ends_excursion(const Node& node) const {
    const TensorId y = node.outputs.at(0);
    if (node.outputs.size() != 1 || peak(y) == 0 || own_exponent(y) != 0) return false;
    if (node.op == "ReduceL2" && peak(y) * peak(y) > kLargestFp16) return true;
    // In a sum, the precision that a faint term loses is negligible beside the larger term.
    const bool may_amplify = operands_of_sum(node).empty();
    return std::ranges::any_of(reads_of(node), [&](TensorId id) {
      return own_exponent(id) < 0 || (may_amplify && own_exponent(id) > 0);
    });
  }

  /// The node's output at this exponent. None if a factor cannot move through the node.
  std::optional<TensorId> through(const Node& node, int exponent, int depth = 0) {
    if (depth > kDeepest || node.outputs.size() != 1 || !speller_.may_change(node) ||
        has_mask_constant(speller_.source, node)) {
      return std::nullopt;
    }
    Node scaled = node;
    std::vector<std::optional<int>> exponents(node.inputs.size());
    const std::optional<double> reached = spread(scaled, exponent, exponents);
    const TensorId y = node.outputs[0];
    // A Relu or a Max may keep only the small values, which a lower scale would lose.
    if (!reached || (*reached < 0 && std::log2(peak(y)) + *reached < kWorthRaising))
      return std::nullopt;
    for (std::size_t i = 0; i < exponents.size(); ++i) {
      if (!exponents[i] || node.inputs[i] == kNoTensor) continue;
      const auto operand = at(node.inputs[i], *exponents[i], depth);
      if (!operand) return std::nullopt;
      scaled.inputs[i] = *operand;
    }
    speller_.cover(node);
    speller_.set_layer(node.layer);
    TensorId result = speller_.apply_like(scaled, scaled.inputs, speller_.shape(y));
    if (node.op == "Log")
      result =
          speller_.apply("Sub", {result, speller_.number(*exponents[0] * std::numbers::ln2, y)});
    result = times(result, exponent - *reached);
    if (exponent != 0) note_range(node, result, exponent);
    return result;
  }

 private:
  /// Records the scaled tensor's range. On silence, the output of an Add, a Clip or a Max falls to
  /// the op's constant, so the constant counts as the least value even if the sample input has no
  /// silence.
  void note_range(const Node& node, TensorId scaled, int exponent) {
    Range range = range_of(speller_.source, ranges_, node.outputs[0]);
    for (const TensorId id : reads_of(node)) {
      const bool is_floor =
          is_any_of(node, {"Add", "Clip", "Max"}) && speller_.is_plain_constant(id) && peak(id) > 0;
      if (is_floor) range.least = std::min(range.least, static_cast<float>(peak(id)));
    }
    ranges_[speller_.graph().tensors[scaled].name] = {std::ldexp(range.least, exponent),
                                                      std::ldexp(range.peak, exponent)};
  }

  [[nodiscard]] double peak(TensorId id) const {
    return range_of(speller_.source, ranges_, id).peak;
  }

  /// The exponent that brings a tensor into fp16's range, or 0 if the tensor is already within it.
  [[nodiscard]] int own_exponent(TensorId id) const {
    if (id == kNoTensor || speller_.is_plain_constant(id) || peak(id) == 0) return 0;
    const auto size = static_cast<int>(std::ceil(std::log2(peak(id))));
    if (peak(id) > kLargestFp16) return kLoweredPeak - size;
    if (!may_raise_) return 0;
    const float least = range_of(speller_.source, ranges_, id).least;
    const bool loses_small_values =
        least > 0 && std::log2(least) < kFaintLeast && size <= kWorthRaising &&
        std::ranges::any_of(
            speller_.links.readers[id],
            [&](std::int32_t reader) {
              return needs_small_values(speller_.source.nodes[reader], id);
            });
    return size <= kFaintPeak || loses_small_values ? -size : 0;
  }

  /// The exponent nearest to `wanted` at which the tensor is within the range.
  [[nodiscard]] int safe_exponent(TensorId id, int wanted) const {
    const int own = own_exponent(id);
    if (own == 0) return wanted;
    return own < 0 ? std::min(wanted, own) : std::max(wanted, own);
  }

  /// Picks the operands' exponents so that the result's exponent is near `wanted`, and returns the
  /// result's exponent.
  std::optional<double> spread(Node& node, int wanted,
                               std::vector<std::optional<int>>& exponents) const {
    const TensorId x = node.inputs[0];
    const TensorId y = node.outputs[0];
    if (const auto terms = operands_of_sum(node); !terms.empty()) {
      for (const std::size_t i : terms) {
        if (own_exponent(input_at(node, i)) < 0) wanted = safe_exponent(node.inputs[i], wanted);
      }
      for (const std::size_t i : terms) {
        if (i < exponents.size()) exponents[i] = wanted;
      }
      return wanted;
    }
    if (const auto degree = degree_of(node)) {
      if (node.op == "ReduceL2")  // ReduceL2 is computed from squares.
        wanted =
            std::min(wanted, (kLoweredPeak / 2) - static_cast<int>(std::ceil(std::log2(peak(y)))));
      exponents[0] = safe_exponent(x, static_cast<int>(std::floor(wanted / *degree)));
      if (node.op == "Mul") exponents[1] = exponents[0];
      return *degree * *exponents[0];
    }
    if (is_any_of(node,
                  {"Log", "LayerNormalization", "InstanceNormalization", "LpNormalization"})) {
      exponents[0] = own_exponent(x);
      if (node.op != "Log" && node.op != "LpNormalization")
        node.attributes["epsilon"] = std::ldexp(epsilon_of(node), 2 * *exponents[0]);
      return 0;
    }
    if (!is_any_of(node, {"Mul", "Div", "Conv", "ConvTranspose", "MatMul", "Gemm"}) ||
        input_at(node, 1) == kNoTensor)
      return std::nullopt;
    std::array own{own_exponent(x), own_exponent(node.inputs[1])};
    const int sign = node.op == "Div" ? -1 : 1;
    const int rest = wanted - own[0] - (sign * own[1]);
    // The rest of the scaling must come before the product, on the operand with the most headroom.
    if (rest * wanted > 0) {
      const bool first_is_larger =
          std::ldexp(peak(x), own[0]) > std::ldexp(peak(node.inputs[1]), own[1]);
      own.at(sign < 0 || first_is_larger == (rest < 0) ? 0 : 1) += rest;
    }
    const int reached = own[0] + (sign * own[1]);
    std::ranges::copy(own, exponents.begin());
    if (exponents.size() > 2) exponents[2] = reached;
    return reached;
  }

  /// The power of its first operand that the node's result is proportional to.
  [[nodiscard]] std::optional<double> degree_of(const Node& node) const {
    if (is_linear(node)) return 1;
    if (node.op == "ReduceSumSquare" || (node.op == "Mul" && input_at(node, 1) == node.inputs[0]))
      return 2;
    if (node.op == "Sqrt") return 0.5;
    if (node.op == "Reciprocal") return -1;
    const auto power = node.op == "Pow" ? speller_.floats_of(input_at(node, 1)) : std::nullopt;
    constexpr float kSmallestPower = 1.0F / 16;
    if (power && power->size() == 1 && std::abs(power->front()) >= kSmallestPower)
      return power->front();
    return std::nullopt;
  }

  std::optional<TensorId> at(TensorId id, int exponent, int depth) {
    if (exponent == 0) return id;
    if (auto values = speller_.floats_of(id)) {
      for (float& value : *values) value = std::ldexp(value, exponent);
      return speller_.floats(std::move(*values), speller_.shape(id), id);
    }
    if (const auto found = written_.find({id, exponent}); found != written_.end())
      return found->second;
    // A tensor that is out of range is computed once, at its own exponent, and is multiplied from
    // there to any other exponent.
    if (const int own = own_exponent(id); own != 0 && own != exponent) {
      const auto once = at(id, own, depth);
      return once ? std::optional(times(*once, exponent - own)) : std::nullopt;
    }
    // A tensor that is only just within the range could leave it on another input, so the scaling
    // moves ahead of the tensor's producer if it can.
    const double size = std::log2(peak(id));
    const bool is_tight =
        peak(id) > 0 && (exponent < 0 ? size > kLoweredPeak : size <= kWorthRaising);
    const std::int32_t writer = speller_.links.producer[id];
    auto result = is_tight && writer >= 0
                      ? through(speller_.source.nodes[writer], exponent, depth + 1)
                      : std::nullopt;
    if (!result && own_exponent(id) == 0) result = times(id, exponent);
    return written_[{id, exponent}] = result;
  }

  /// Multiplies `x` by 2^exponent, in factors that fp16 can hold.
  TensorId times(TensorId x, double exponent) {
    while (exponent != 0) {
      const double part = std::clamp<double>(exponent, -kLargestFactor, kLargestFactor);
      x = speller_.apply("Mul", {x, speller_.number(std::exp2(part), x)});
      exponent -= part;
    }
    return x;
  }

  Speller& speller_;
  Ranges& ranges_;
  bool may_raise_;
  std::map<std::pair<TensorId, int>, std::optional<TensorId>> written_;
};

}  // namespace

std::vector<Spellings> rescalings(Speller& speller, Ranges& ranges) {
  Rescaler rescaler(speller, ranges);
  Group ends;
  for (std::int32_t index = 0; index < std::ssize(speller.source.nodes); ++index) {
    const Node& node = speller.source.nodes[index];
    if (speller.may_change(node) && rescaler.ends_excursion(node)) ends.push_back(index);
  }
  if (ends.empty()) return {};
  speller.begin(ends, 0);
  for (const std::int32_t index : ends) {
    const Node& node = speller.source.nodes[index];
    if (const auto result = rescaler.through(node, 0)) speller.give(node.outputs[0], *result);
  }
  Site site{.what = "scaled by a power of two, to stay within fp16's range",
            .merit = Merit::Needed};
  return speller.finish(site) ? std::vector<Spellings>{{std::move(site)}}
                              : std::vector<Spellings>();
}

std::vector<Hazard> range_hazards(const Graph& graph, const Ranges& ranges) {
  const Links links(graph);
  const auto peak = [&](TensorId id) {
    return id == kNoTensor || graph.tensors[id].data ? 0 : range_of(graph, ranges, id).peak;
  };
  const auto is_large = [&](TensorId id) { return peak(id) > kLargestFp16; };
  const auto was_large = [&](TensorId id) { return is_large(id) && links.producer[id] >= 0; };
  std::vector<Hazard> hazards;
  const auto report = [&](const Node& node, TensorId id) {
    std::ostringstream what;
    what.precision(2);
    what << "holds values in fp16, from 6e-08 to 65,504, and this layer's run from "
         << range_of(graph, ranges, id).least << " to " << peak(id)
         << "; scale them in the model, or cut it there with --inputs or --outputs";
    hazards.push_back({node.layer, "fp16_range", what.str()});
  };
  for (const Node& node : graph.nodes) {
    std::vector<TensorId> tensors = reads_of(node);
    const auto is_lost = [&](TensorId id) {
      if (!needs_small_values(node, id) || peak(id) == 0) return false;
      const float least = range_of(graph, ranges, id).least;
      return std::log2(peak(id)) < kLostPeak ||
             (node.op == "Log" && least > 0 && std::log2(least) < kLostValue);
    };
    if (const auto lost = std::ranges::find_if(tensors, is_lost); lost != tensors.end())
      report(node, *lost);
    if (is_constant(graph, node) || std::ranges::any_of(tensors, was_large)) continue;
    tensors.insert(tensors.end(), node.outputs.begin(), node.outputs.end());
    const auto large = std::ranges::find_if(tensors, is_large);
    if (large != tensors.end() && !has_mask_constant(graph, node)) report(node, *large);
  }
  return hazards;
}

}  // namespace wavefold
