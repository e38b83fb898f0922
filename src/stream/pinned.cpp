#include "stream/pinned.h"

#include <algorithm>
#include <numeric>

#include "graph/validate.h"
#include "stream/timing.h"
#include "timeline/find_regions.h"

namespace wavefold {
namespace {

// Exporters write "to the end" as a huge number.
constexpr Index kEndless = 1'000'000'000;

bool have_same_bytes(const Tensor& a, const Tensor& b) {
  const Bytes first = a.data();
  const Bytes second = b.data();
  return a.shape == b.shape &&
         (first.view.data() == second.view.data() || std::ranges::equal(first.view, second.view));
}

/// Such as the zeros of a ConstantOfShape, which mean the same at every length.
bool hold_one_number(const Tensor& a, const Tensor& b) {
  std::vector<float> values = to_floats({.type = a.type, .data = a.data});
  std::ranges::copy(to_floats({.type = b.type, .data = b.data}), std::back_inserter(values));
  return std::ranges::adjacent_find(values, std::not_equal_to<>()) == values.end();
}

Shape shape_of(const Graph& graph, TensorId id) {
  return graph.tensors[id].shape.value_or(Shape());
}

/// The samples that the node adds along each axis, and then where it starts.
Shape effect_of(const Graph& graph, const Node& node) {
  Shape effect = shape_of(graph, node.outputs[0]);
  const Shape input = shape_of(graph, node.inputs[0]);
  if (input.size() == effect.size())
    std::ranges::transform(effect, input, effect.begin(), std::minus<>());
  std::ranges::copy(integers_of(graph, input_at(node, 1)).value_or(Shape()),
                    std::back_inserter(effect));
  return effect;
}

bool has_unreached_bound(const Graph& graph, const Graph& other, const Node& slice) {
  const Shape shape = shape_of(graph, slice.inputs[0]);
  const Shape other_shape = shape_of(other, slice.inputs[0]);
  const auto axes = integers_of(graph, input_at(slice, 3));
  for (const std::size_t position : {1, 2}) {
    const Shape bounds = integers_of(graph, input_at(slice, position)).value_or(Shape());
    if (bounds != integers_of(other, input_at(slice, position))) continue;
    for (std::size_t i = 0; i < bounds.size() && !shape.empty(); ++i) {
      const Index axis = floor_mod(axes ? axes->at(i) : static_cast<Index>(i), std::ssize(shape));
      const Index distance = std::abs(std::clamp(bounds[i], -kEndless, kEndless));
      if (shape[axis] != other_shape.at(axis) && distance >= shape[axis] && distance < kEndless)
        return true;
    }
  }
  return false;
}

ByLength by_length_of(const std::vector<Graph>& forms, const Node& node) {
  const bool is_slice = is_op(node, "Slice");
  if ((!is_slice && !is_op(node, "Pad")) || is_constant(forms[0], node)) return ByLength::No;
  ByLength found = ByLength::No;
  for (const Graph& other : forms) {
    if (is_slice && has_unreached_bound(forms[0], other, node)) return ByLength::Limits;
    if (effect_of(other, node) != effect_of(forms[0], node)) found = ByLength::Varies;
  }
  return found;
}

/// Whether some form has a clock that differs from the first's by whole hops.
bool lies_whole_hops_away(const std::vector<Graph>& forms, const Region& region,
                          const Timing& timing) {
  const TensorId clock = std::ranges::find(region.entries, timing.clock, &Port::signal)->tensor;
  const Index elements = element_count(shape_of(forms[0], clock));
  const Index per_hop = elements / region.signals[timing.clock].length * timing.hop;
  return std::ranges::any_of(forms, [&](const Graph& form) {
    const Index further = element_count(shape_of(form, clock)) - elements;
    return further != 0 && further % per_hop == 0;
  });
}

}  // namespace

Pinned::Pinned(std::vector<Graph> all_forms) : forms(std::move(all_forms)) {
  for (Graph& form : forms) {
    if (form.tensors.size() != first().tensors.size() || form.nodes.size() != first().nodes.size())
      throw std::logic_error("two forms of one model differ in their nodes");
    prepare(form);
  }
  varies.resize(forms.at(0).tensors.size());
  for (std::size_t id = 0; id < varies.size(); ++id) {
    const Tensor& own = first().tensors[id];
    bool is_computed = false;
    for (const Graph& form : forms) {
      const Tensor& other = form.tensors[id];
      const bool differs = own.data && other.data && !have_same_bytes(own, other);
      varies[id] = varies[id] || differs || own.shape != other.shape;
      // Integers are sizes, which the laws stand for. Any other value must come at run time.
      is_computed |= differs && own.type != ElementType::Int64 &&
                     !(is_float(own.type) && hold_one_number(own, other));
    }
    for (std::size_t form = 0; is_computed && form < forms.size(); ++form)
      forms[form].tensors[id].data = nullptr;
  }
  for (const Node& node : first().nodes) by_length.push_back(by_length_of(forms, node));
}

Index Pinned::hop_to_probe() const {
  std::vector<bool> is_from_shape(varies.size());
  const auto reads_shape = [&](const Node& node) {
    return std::ranges::any_of(reads_of(node), [&](TensorId id) { return is_from_shape[id]; });
  };
  for (const Node& node : first().nodes) {
    const bool measures = (is_op(node, "Shape") || is_op(node, "Size")) && varies[node.inputs[0]];
    for (const TensorId id : node.outputs) {
      if (id != kNoTensor && first().tensors[id].data)
        is_from_shape[id] = measures || reads_shape(node);
    }
  }
  Index hop = 1;
  bool is_needed = false;
  for (const Region& region : find_regions(first(), Precision::Float16).regions) {
    const auto timing = find_timing(region);
    if (!timing) continue;
    hop = std::min(std::lcm(hop, timing->hop), kEndless);
    is_needed |= timing->remainder && !lies_whole_hops_away(forms, region, *timing);
    is_needed |= std::ranges::any_of(region.nodes, [&](std::int32_t index) {
      const Node& node = first().nodes[index];
      return (is_op(node, "Pad") || is_op(node, "Slice")) && reads_shape(node);
    });
  }
  return is_needed ? hop : 0;
}

}  // namespace wavefold
