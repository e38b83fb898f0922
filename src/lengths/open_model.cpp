#include "lengths/open_model.h"

#include <algorithm>
#include <bit>

#include "graph/operands.h"
#include "graph/ops.h"
#include "graph/quantization.h"
#include "graph/validate.h"
#include "lengths/law.h"
#include "lengths/rules.h"

namespace wavefold {
namespace {

Graph prepared(Graph graph) {
  prepare(graph);
  return graph;
}

/// For each tensor: whether all its elements are one number, which is the same at every length.
std::vector<bool> filled_tensors(const Graph& graph, const Lengths& lengths) {
  std::vector<bool> is_filled(graph.tensors.size());
  const auto is_one_number = [&](TensorId id) {
    return is_filled[id] ||
           (lengths.facts[id].is_fixed && element_count(*graph.tensors[id].shape) == 1);
  };
  for (const Node& node : graph.nodes) {
    const Op& op = op_of(node);
    const bool keeps_it = op.treats_elements_alike() || op.family == Family::Reshape ||
                          is_one_of(node, {"Cast", "ConstantOfShape", "Expand", "Transpose"});
    if (keeps_it && node.outputs.size() == 1 && node.outputs[0] != kNoTensor)
      is_filled[node.outputs[0]] = std::ranges::all_of(value_inputs(node), is_one_number);
  }
  return is_filled;
}

/// Compares an expression with its value at the length that was read.
class Steadiness {
 public:
  Steadiness(const Lengths& lengths, Length where) : lengths_(lengths), where_(std::move(where)) {}

  /// Excludes the lengths at which a signal of `size` samples is too short to lose `lost` samples.
  /// The runtime sends those lengths to the fallback.
  [[nodiscard]] Steadiness long_enough(const Length& size, const Length& lost) const {
    return {lengths_, where_ * is_positive(size - lengths_.as_read(lost).value_or(0) + 1)};
  }

  [[nodiscard]] bool holds(const Length& length) const {
    const auto read = lengths_.as_read(length);
    return read && (length - *read) * where_ == 0;
  }

 private:
  const Lengths& lengths_;
  Length where_;
};

bool crops_alike(const Operands& slice, const Steadiness& steady) {
  const auto kept = kept_by_slice(slice);
  for (std::size_t axis = 0; kept && axis < kept->size(); ++axis) {
    const auto& [begin, end, step] = (*kept)[axis];
    const Length& size = (*slice.fact(0).sizes)[axis];
    const Steadiness own = steady.long_enough(size, size - end + begin);
    if (!own.holds(begin) || !own.holds(size - end) || (step < 0 && size.varies())) return false;
  }
  return kept.has_value();
}

bool pads_alike(const Operands& pad, const Steadiness& steady) {
  const auto pads = pad.wholes(1, "pads");
  return pads && std::ranges::all_of(*pads, [&](const Length& own) { return steady.holds(own); });
}

/// Whether each axis is the same multiple of the input's at every length.
bool resizes_alike(const Node& resize, const Sizes& from, const Sizes& to, const Lengths& lengths,
                   const Steadiness& steady) {
  return std::ranges::equal(from, to, [&](const Length& before, const Length& after) {
    const Index factor = lengths.as_read(after).value_or(0) /
                         std::max<Index>(lengths.as_read(before).value_or(1), 1);
    // ONNX Runtime rounds the sample positions, which drift on a long signal unless the factor is a
    // power of two.
    const bool drifts = before.varies() &&
                        !std::has_single_bit(static_cast<std::uint64_t>(factor)) &&
                        attribute<std::string>(resize, "mode", "nearest") != "nearest";
    return !drifts && steady.holds(after - (before * factor)) &&
           (!before.varies() || lengths.as_read(after - (before * factor)) == 0);
  });
}

}  // namespace

OpenModel::OpenModel(Graph read, const Shapes& open_shapes)
    : graph(prepared(std::move(read))),
      lengths(infer_lengths(graph, open_shapes)),
      is_from_length(graph.tensors.size()),
      grows(graph.tensors.size()),
      links(graph),
      is_static(static_tensors(graph)) {
  const std::vector<bool> is_filled = filled_tensors(graph, lengths);
  const auto only_broadcasts = [&](std::int32_t index) {
    const Node& reader = graph.nodes[index];
    return op_of(reader).treats_elements_alike() || is_constant(graph, reader);
  };
  std::vector<TensorId> computed;
  for (const Node& node : graph.nodes) {
    const bool is_bounded = is_one_of(node, {"Cos", "Sigmoid", "Sin", "Tanh"});
    for (const TensorId id : node.outputs) {
      if (id == kNoTensor || !graph.tensors[id].data || lengths.facts[id].is_fixed) continue;
      const ElementType type = graph.tensors[id].type;
      is_from_length[id] = true;
      grows[id] = type != ElementType::Bool && !is_bounded &&
                  (is_one_of(node, {"CumSum", "Shape", "Size"}) ||
                   std::ranges::any_of(value_inputs(node), [&](TensorId x) { return grows[x]; }));
      const bool is_kept = is_filled[id] && is_float(type)
                               ? std::ranges::all_of(links.readers[id], only_broadcasts)
                               : type == ElementType::Int64;
      if (!is_kept) computed.push_back(id);
    }
  }
  for (const TensorId id : computed) graph.tensors[id].data = nullptr;
  for (std::size_t id = 0; id < grows.size(); ++id) {
    grows[id] = grows[id] && is_float(graph.tensors[id].type);
    graph.tensors[id].quantization.reset();
  }
  annotate_quantization(graph);
}

bool OpenModel::varies(TensorId id) const {
  return id != kNoTensor && id < std::ssize(is_from_length) &&
         (is_from_length[id] || !lengths.open_axes(id).empty());
}

bool OpenModel::is_steady(const Node& node) const {
  return std::ranges::all_of(node.outputs,
                             [&](TensorId id) { return id == kNoTensor || is_steady(id); });
}

bool OpenModel::follows_from_lengths(const Node& node) const {
  return any_marked(node.outputs, is_from_length);
}

TensorId OpenModel::input_behind(const Node& node) const {
  if (!is_op(node, "Shape") || !lengths.facts[node.inputs[0]].sizes) return kNoTensor;
  const Sizes sizes = sizes_in_shape_op(node, *lengths.facts[node.inputs[0]].sizes);
  TensorId input = kNoTensor;
  for (const Length& size : sizes) {
    if (!size.varies()) continue;
    if (!size.is_known()) return kNoTensor;
    const Symbol& symbol = lengths.symbols[size.symbol()];
    if (!symbol.is_input || !law_at_every_length(size, symbol.least) ||
        (input != kNoTensor && input != symbol.origin.first)) {
      return kNoTensor;
    }
    input = symbol.origin.first;
  }
  // A constant result depends on no input, so any input will do.
  return input != kNoTensor || sizes.empty() || graph.inputs.empty() ? input : graph.inputs[0];
}

double OpenModel::work_in(Marks nodes) const {
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    nodes[index] = nodes[index] && !is_steady(node) && !follows_from_lengths(node);
  }
  return macs_in(graph, nodes);
}

std::optional<Index> OpenModel::time_axis(TensorId id) const {
  const Shape open = id < std::ssize(lengths.facts) ? lengths.open_axes(id) : Shape();
  return open.size() == 1 ? std::optional(open[0]) : std::nullopt;
}

Length OpenModel::size(TensorId id, Index axis) const {
  const auto& sizes = lengths.facts[id].sizes;
  return sizes && axis < std::ssize(*sizes) ? (*sizes)[axis] : Length::unknown();
}

/// Whether a Reshape regroups samples in the same way at every length. It does if the same number
/// of elements lie ahead of the one open axis in its input and in its output.
bool OpenModel::regroups_alike(const Node& reshape) const {
  const auto is_norm = [&](std::int32_t index) {
    return index >= 0 && is_op(graph.nodes[index], "InstanceNormalization");
  };
  const TensorId x = reshape.inputs[0];
  const TensorId y = reshape.outputs[0];
  const Shape from = lengths.open_axes(x);
  const Shape to = lengths.open_axes(y);
  if (from.empty() && to.empty()) return true;
  if (from.size() != 1 || to.size() != 1) return false;
  const auto ahead = [&](TensorId id, Index axis) {
    const Shape& shape = *graph.tensors[id].shape;
    return element_count({shape.begin(), shape.begin() + axis});
  };
  // A group norm merges each group's channels with time, and then separates them again.
  const bool is_of_group_norm =
      from[0] > 1 && to[0] > 1 &&
      (is_norm(links.producer[x]) || std::ranges::any_of(links.readers[y], is_norm));
  return is_of_group_norm || ahead(x, from[0]) == ahead(y, to[0]);
}

std::string OpenModel::why_by_length(const Node& node, const Length& where) const {
  const auto has_shape = [&](TensorId id) { return id != kNoTensor && graph.tensors[id].shape; };
  if (is_constant(graph, node) || !has_shape(input_at(node, 0)) || !has_shape(node.outputs.at(0)) ||
      std::ranges::none_of(reads_of(node), [&](TensorId id) { return varies(id); })) {
    return "";
  }
  const Operands operands(graph, lengths, node);
  const Steadiness steady(lengths, where);
  const Sizes& from = *operands.fact(0).sizes;
  const auto unless = [](bool holds, const char* what) {
    return holds ? std::string() : std::string(what) + " changes with the signal's length";
  };
  switch (op_of(node).family) {
    case Family::Slice:
      return unless(crops_alike(operands, steady), "the count of samples that it drops");
    case Family::Pad:
      return unless(pads_alike(operands, steady), "its padding");
    case Family::Resize:
      return unless(
          resizes_alike(node, from, *lengths.facts[node.outputs[0]].sizes, lengths, steady),
          "where it places its samples");
    case Family::Reshape:
      if (!is_one_of(node, {"Flatten", "Reshape"})) break;
      return unless(regroups_alike(node), "how it regroups its samples");
    case Family::Split:
      if (!from[axis_within(attribute<Index>(node, "axis", 0), from.size()).value_or(0)].varies())
        break;
      return unless(false, "the count of samples that each part leaves to the others");
    default:
      break;
  }
  const auto is_moving_operand = [&](TensorId id) {
    return is_from_length[id] && graph.tensors[id].data && !is_float(graph.tensors[id].type);
  };
  const bool is_steady =
      !node.attributes.contains("output_shape") &&
      (is_op(node, "Expand") || std::ranges::none_of(reads_of(node), is_moving_operand));
  return unless(is_steady, "what it does");
}

}  // namespace wavefold
