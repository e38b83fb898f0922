#include "quantize/grids.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/ops.h"
#include "htp/sums.h"
#include "stream/state.h"

namespace wavefold {
namespace {

/// The fixed output range of an op for which QNN accepts only one output grid.
std::optional<ValueRange> bounds_of(const Node& node) {
  if (is_op(node, "Tanh")) return ValueRange{-1, 1};
  if (is_op(node, "Sigmoid") || is_op(node, "Softmax")) return ValueRange{0, 1};
  return std::nullopt;
}

constexpr float kLargest = std::numeric_limits<float>::max();
constexpr ValueRange kEveryValue{-kLargest, kLargest};

/// The input range beyond which the op's output changes by less than one 16-bit step.
ValueRange range_read_by(const Node& node) {
  if (is_op(node, "Tanh")) return {-6, 6};
  if (is_op(node, "Sigmoid")) return {-12, 12};
  if (is_op(node, "Elu")) return {-12, kLargest};
  return op_of(node).name == "Gelu" ? ValueRange{-6, kLargest} : kEveryValue;
}

Quantization grid_with(double scale, double zero_point, Index bits, Index opset) {
  return {.stored = bits == 8 ? ElementType::UInt8 : ElementType::UInt16,
          .scales = {static_cast<float>(scale)},
          .zero_points = {static_cast<std::int32_t>(zero_point)},
          .domain = rounding_domain(opset)};
}

Quantization grid_within(ValueRange bounds, Index bits, Index opset) {
  const double scale = std::ldexp(bounds.high - bounds.low, -static_cast<int>(bits));
  return grid_with(scale, -bounds.low / scale, bits, opset);
}

/// For each tensor, the representative of the set of tensors that share its grid.
std::vector<Index> shared_grids(const Roles& roles) {
  std::vector<Index> first(roles.graph.tensors.size());
  std::iota(first.begin(), first.end(), 0);
  const auto root = [&](Index id) {
    while (first[id] != id) id = first[id] = first[first[id]];
    return id;
  };
  for (Index index = 0; index < std::ssize(roles.graph.nodes); ++index) {
    const Node& node = roles.graph.nodes[index];
    if (roles.of_node[index] != Role::Moves) continue;
    std::vector<TensorId> members = node.outputs;
    for (std::size_t position = 0; position < node.inputs.size(); ++position) {
      if (roles.is_operand(index, position) && !roles.graph.tensors[node.inputs[position]].data)
        members.push_back(node.inputs[position]);
    }
    std::erase_if(members, [&](TensorId id) { return !roles.is_real(id); });
    for (const TensorId id : members) first[root(id)] = root(members[0]);
  }
  // A state input shares its state output's grid, since the samples' state may be all zeros.
  const auto named = [&](const std::vector<TensorId>& ids, const std::string& name) {
    return *std::ranges::find(ids, name, [&](TensorId id) { return roles.graph.tensors[id].name; });
  };
  for (const StatePair& pair : find_state(roles.graph))
    first[root(named(roles.graph.inputs, pair.input))] =
        root(named(roles.graph.outputs, pair.output));
  for (Index id = 0; id < std::ssize(first); ++id) first[id] = root(id);
  return first;
}

}  // namespace

void ValueRange::add(std::span<const float> values) {
  for (const float value : values) {
    if (!std::isfinite(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
    is_whole = is_whole && value == std::trunc(value);
  }
}

void ValueRange::add(const ValueRange& other) {
  *this = {std::min(low, other.low), std::max(high, other.high), is_whole && other.is_whole};
}

std::string rounding_domain(Index opset) {
  constexpr Index kOpsetWith16Bits = 21;
  return opset < kOpsetWith16Bits ? "com.microsoft" : "";
}

Quantization grid_over(ValueRange range, Index bits, Index opset, std::int32_t architecture) {
  constexpr double kLeastScale = 1e-12;
  const double steps = std::ldexp(1, static_cast<int>(bits)) - 1;
  const double width = static_cast<double>(range.high) - range.low;
  if (width == 0) return grid_with(1 / (steps + 1), 0, bits, opset);
  const double spare = bits == 16 ? kSumStep : 0;
  double scale = std::max(width / (steps - spare), kLeastScale);
  // Hexagon v68 and v69 rescale a sum by a factor of 11 bits. Rounding that factor would cost each
  // layer 15 dB, so scales are powers of two there, which keeps the factor exact.
  const bool has_short_factors = bits == 16 && architecture < kFirstWith16BitWeights;
  if (has_short_factors || (range.is_whole && scale < 1))
    scale = std::exp2(std::ceil(std::log2(scale)));
  // Unused steps are divided between the negative and the positive side, in proportion.
  const double zero = (steps - spare) * -range.low / width;
  return grid_with(scale, spare > 0 ? spare * std::ceil(zero / spare) : std::round(zero), bits,
                   opset);
}

Quantization as_signed(Quantization grid) {
  // The scale doubles, since one side of an unsigned grid can have twice a signed grid's steps.
  return {.stored = ElementType::Int16,
          .scales = {2 * grid.scales[0]},
          .zero_points = {0},
          .domain = std::move(grid.domain)};
}

bool must_be_seen(const Roles& roles, TensorId id) {
  if (!roles.is_real(id) || roles.graph.tensors[id].data) return false;
  const auto is_quantized = [&](std::int32_t node) { return roles.of_node[node] != Role::Stays; };
  const std::int32_t writer = roles.links.producer[id];
  if (writer < 0 || !is_quantized(writer))
    return std::ranges::any_of(roles.links.readers[id], is_quantized);
  const auto family = op_of(roles.graph.nodes[writer]).family;
  return family != Family::Reshape && family != Family::Transpose && family != Family::Slice;
}

Grids::Grids(const Roles& roles, const std::vector<ValueRange>& seen, std::int32_t architecture)
    : opset_(roles.graph.opset),
      architecture_(architecture),
      family_of_(shared_grids(roles)),
      families_(seen.size()) {
  for (TensorId id = 0; id < std::ssize(seen); ++id) {
    Sharers& family = families_[family_of_[id]];
    family.seen.add(seen[id]);
    if (roles.links.is_output[id]) family.read = kEveryValue;
    for (const std::int32_t reader : roles.links.readers[id]) {
      if (roles.of_node[reader] != Role::Moves)
        family.read.add(range_read_by(roles.graph.nodes[reader]));
    }
  }
  for (const Node& node : roles.graph.nodes) {
    if (node.outputs.empty() || !roles.is_real(node.outputs[0])) continue;
    Sharers& family = families_[family_of_[node.outputs[0]]];
    // Cover a Gather's whole constant table, since the samples may pick only a few of its rows.
    if (node.op.starts_with("Gather") && roles.is_real(input_at(node, 0)) &&
        roles.graph.tensors[node.inputs[0]].data) {
      family.seen.add(roles.values(node.inputs[0]));
    }
    const auto bounds = bounds_of(node);
    if (bounds && bounds->low <= family.seen.low && family.seen.high <= bounds->high)
      family.bounds = bounds;
  }
}

Quantization Grids::of(TensorId id, Index bits) const {
  const Sharers& family = families_[family_of_[id]];
  if (family.bounds) return grid_within(*family.bounds, bits, opset_);
  ValueRange range = family.seen;
  // A tensor that was always zero is likely a mask that the samples never set.
  if (range.low == range.high) range = {-1, 1};
  // The short side of an asymmetric range is the less certain side, and costs little to widen.
  if (range.low < 0 && range.high > 0) {
    constexpr float kMostLopsided = 8;
    range = {std::min(range.low, -range.high / kMostLopsided),
             std::max(range.high, -range.low / kMostLopsided), range.is_whole};
  }
  const float headroom = bits == 8 ? kHeadroomIn8Bits : kHeadroomIn16Bits;
  const ValueRange read = family.read.high > 0 ? family.read : kEveryValue;
  range.low = std::max(headroom * range.low, read.low);
  range.high = std::min(headroom * range.high, read.high);
  return grid_over(range, bits, opset_, architecture_);
}

bool Grids::fits_fp16(TensorId id) const {
  const ValueRange& seen = families_[family_of_[id]].seen;
  return kHeadroomIn16Bits * std::max(-seen.low, seen.high) < kLargestFp16;
}

std::optional<Quantization> Grids::demanded_by(const Node& node, Index bits) const {
  const auto bounds = bounds_of(node);
  return bounds ? std::optional(grid_within(*bounds, bits, opset_)) : std::nullopt;
}

}  // namespace wavefold
