#include "padded/piece.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "graph/operands.h"
#include "graph/ops.h"
#include "graph/print.h"
#include "graph/tidy.h"
#include "padded/scores.h"
#include "stream/spelling.h"

namespace wavefold {
namespace {

/// The sizes that the part's masks may run along. Each has one mask input.
Sizes masked_sizes(const OpenModel& model, const PaddedPart& part) {
  Sizes sizes;
  const auto add = [&](TensorId id, const Shape& axes) {
    for (const Index axis : axes) {
      const Length size = model.size(id, axis);
      if (std::ranges::find(sizes, size) == sizes.end()) sizes.push_back(size);
    }
  };
  for (std::size_t index = 0; index < part.rules.masks.size(); ++index) {
    for (const Masking& masking : part.rules.masks[index].value_or(std::vector<Masking>()))
      add(model.graph.nodes[index].inputs[masking.input], masking.axes);
  }
  for (const TensorId id : part.outputs) add(id, model.lengths.open_axes(id));
  return sizes;
}

std::string mask_name(Index number) {
  return std::string(kMaskInput) + "_" + std::to_string(number);
}

/// Attention grows with the square of the length, and the checks must hold its scores in memory.
void require_modest_tensors(const OpenModel& model, const PaddedPart& part, Index length) {
  constexpr double kMostElements = 0x1p28;
  for (const std::int32_t index : part.nodes) {
    const Node& node = model.graph.nodes[index];
    double elements = 1;
    for (const Length& size : model.lengths.facts[node.outputs[0]].sizes.value_or(Sizes()))
      elements *= part.range.covers(size) ? static_cast<double>(size.at(length)) : 1;
    if (elements > kMostElements) {
      throw InputError("at a length of " + std::to_string(length) + ", the layer '" +
                       short_name(node.layer) +
                       "' would hold over 2^28 values; give a lower --max-length");
    }
  }
}

/// The part's nodes with the shapes and the constants that they have at another length.
Graph read_again(const OpenModel& model, const PaddedPart& part, Index length,
                 const Reread& reread) {
  require_modest_tensors(model, part, length);
  std::vector<TensorId> given = part.inputs;
  given.insert(given.end(), part.measured.begin(), part.measured.end());
  Marks is_steady(model.graph.tensors.size());
  for (TensorId id = 0; id < std::ssize(is_steady); ++id) is_steady[id] = model.is_steady(id);
  Graph graph = tidy_cut(model.graph, is_steady, given, part.outputs);
  for (const TensorId id : graph.inputs) {
    Shape& shape = graph.tensors[id].shape.emplace(*model.graph.tensors[id].shape);
    for (Index axis = 0; axis < std::ssize(shape); ++axis) {
      const Length size = model.size(id, axis);
      if (part.range.covers(size)) shape[axis] = size.at(length);
    }
  }
  std::map<std::string, Tensor> found;
  for (Tensor& tensor : reread(graph).tensors) found[tensor.name] = std::move(tensor);
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.outputs) {
      if (id == kNoTensor || is_steady[id]) continue;
      const Tensor& tensor = graph.tensors[id] = found.at(graph.tensors[id].name);
      if (!tensor.shape || (model.is_from_length[id] && !tensor.data)) {
        throw InputError("the layer '" + short_name(node.layer) + "' does not run at a length of " +
                         std::to_string(length) + "; give a lower --max-length");
      }
    }
  }
  return cut_out(graph, Marks(graph.nodes.size(), true), graph.outputs);
}

class MaskWriter {
 public:
  MaskWriter(const OpenModel& model, const PaddedPart& part, Index length, Graph& graph)
      : model_(model),
        part_(part),
        length_(length),
        graph_(graph),
        builder_(graph, marked_names(graph)),
        sizes_(masked_sizes(model, part)) {}

  void write() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      builder_.set_layer(node.layer);
      const auto masks = part_.rules.masks[node.origin].value_or(std::vector<Masking>());
      if (is_op(node, "Where")) raise_fill(node);
      const TensorId replacement = masks.empty() ? kNoTensor : written_anew(node, masks[0]);
      if (replacement != kNoTensor) {
        graph_.nodes.push_back({.op = "Identity",
                                .name = node.name,
                                .layer = node.layer,
                                .inputs = {replacement},
                                .outputs = {node.outputs[0]}});
        continue;
      }
      Node masked_node = node;
      for (const Masking& masking : masks)
        masked_node.inputs[masking.input] = masked(node, masking);
      graph_.nodes.push_back(std::move(masked_node));
    }
    for (TensorId& id : graph_.outputs) id = with_clean_tail(id);
  }

 private:
  /// Zeroes an output's tail. The runtime crops the tail, but the checks of a piece compare whole
  /// tensors.
  TensorId with_clean_tail(TensorId output) {
    if (!is_float(builder_.type(output))) return output;
    builder_.set_layer(model_.graph.nodes[model_.links.producer[output]].layer);
    TensorId y = output;
    for (const Index axis : model_.lengths.open_axes(output)) {
      if (!(*part_.rules.tails[output])[axis].is_zero ||
          model_.lengths.open_axes(output).size() > 1)
        y = builder_.where(condition(mask_along(output, axis), y, axis), y, builder_.zero_like(y));
    }
    std::swap(graph_.tensors[y].name, graph_.tensors[output].name);
    return y;
  }

  TensorId number(float value, TensorId like) {
    return builder_.constant(float_weights({value}, {}), builder_.type(like));
  }

  /// 1 at the true elements of one axis of a tensor of the model, as [1, 1, size] in its type.
  TensorId mask_along(TensorId id, Index axis) {
    const Length size = model_.size(id, axis);
    const Index number = std::ranges::find(sizes_, size) - sizes_.begin();
    const auto [input, is_new] = inputs_.try_emplace(number);
    if (is_new) {
      const Shape shape{1, 1, size.at(length_)};
      input->second = builder_.placeholder(ElementType::Float32, shape, {});
      graph_.tensors[input->second].name = mask_name(number);
      graph_.inputs.push_back(input->second);
    }
    return builder_.cast(input->second, model_.graph.tensors[id].type);
  }

  /// A mask as a condition that broadcasts over `x`.
  TensorId condition(TensorId mask, TensorId x, Index axis) {
    const Shape shape = with_size(Shape(builder_.shape(x).size(), 1), axis, builder_.size(mask, 2));
    return builder_.less(number(0.5F, x), builder_.reshape(mask, shape));
  }

  TensorId fill_of(const Node& node, const Masking& masking) {
    const TensorId x = node.inputs[masking.input];
    switch (masking.fill) {
      case Fill::Ignored: {
        const Hiding hiding = hiding_in(model_, graph_, x);
        if (hiding.has_other) return number(-std::numeric_limits<float>::infinity(), x);
        return number(hiding.can_be_raised() ? 2 * kLowestScore : kLowestScore, x);
      }
      case Fill::Lowest:
        return number(-kLargestFp16, x);
      case Fill::Highest:
        return number(kLargestFp16, x);
      case Fill::PadValue:
        return node.inputs[2];
      default:
        return builder_.zero_like(x);
    }
  }

  TensorId masked(const Node& node, const Masking& masking) {
    TensorId x = node.inputs[masking.input];
    if (masking.fill == Fill::Ignored && hiding_in(model_, graph_, x).can_be_raised())
      x = builder_.compute({.op = "Max", .inputs = {x, number(kLowestScore, x)}},
                           builder_.shape(x));
    for (const Index axis : masking.axes) {
      x = builder_.where(condition(mask_along(node.inputs[masking.input], axis), x, axis), x,
                         fill_of(node, masking));
    }
    return x;
  }

  /// A Where that hides scores just ahead of a Softmax gets a fill that fp16 holds.
  void raise_fill(Node& where) {
    const auto is_softmax = [&](std::int32_t reader) {
      return is_one_of(model_.graph.nodes[reader], {"Shape", "Softmax"});
    };
    const TensorId scores = where.outputs[0];
    if (model_.links.is_output[scores] ||
        !std::ranges::all_of(model_.links.readers[scores], is_softmax))
      return;
    const Hiding hiding = hiding_in(model_, graph_, scores);
    if (!hiding.can_be_raised() || (hiding.has_infinity && hiding.has_huge)) return;
    for (TensorId& id : std::span(where.inputs).subspan(1)) {
      if (builder_.is_plain_constant(id) && element_count(builder_.shape(id)) == 1 &&
          builder_.values(id)[0] < kLowestScore) {
        id = builder_.reshape(number(kLowestScore, id), builder_.shape(id));
      }
    }
  }

  /// A row of scores that are all minus infinity gives NaN, which the model detects and replaces by
  /// zeros. Once its scores are raised to kLowestScore, such a row would have equal weights
  /// instead, so this function zeroes the row.
  TensorId with_hidden_rows_zeroed(const Node& softmax, const Masking& masking) {
    const TensorId scores = softmax.inputs[0];
    const Hiding hiding = hiding_in(model_, graph_, scores);
    const auto finds_nan = [&](std::int32_t reader) {
      return is_op(model_.graph.nodes[reader], "IsNaN");
    };
    if (!hiding.has_infinity || !hiding.can_be_raised() ||
        std::ranges::none_of(model_.links.readers[softmax.outputs[0]], finds_nan)) {
      return kNoTensor;
    }
    TensorId visible = masked(softmax, masking);
    TensorId hidden_below = number(kLowestScore * 0.999F, scores);
    if (hiding.has_huge) {
      const Index axis = masking.axes.back();
      visible = builder_.where(condition(mask_along(scores, axis), scores, axis), scores,
                               number(-std::numeric_limits<float>::infinity(), scores));
      hidden_below = number(std::numeric_limits<float>::lowest(), scores);
    }
    const TensorId highest = builder_.reduce("ReduceMax", visible, masking.axes, {});
    const TensorId y = on_masked_input(softmax, masking);
    const TensorId is_hidden = builder_.less(highest, hidden_below);
    return builder_.compute({.op = "Where", .inputs = {is_hidden, builder_.zero_like(y), y}},
                            builder_.shape(y));
  }

  /// Rewrites an op that a mask on its input does not make exact, and returns the new output.
  /// Returns kNoTensor for any other op.
  TensorId written_anew(const Node& node, const Masking& masking) {
    if (is_op(node, "Softmax")) return with_hidden_rows_zeroed(node, masking);
    if (is_op(node, "MaxPool")) return pooled(node, masking);
    if (masking.fill == Fill::Copies) return with_copies(node, masking.axes[0]);
    if (is_one_of(node, {"GlobalAveragePool", "ReduceMean"})) return mean(node, masking);
    if (is_one_of(node, {"GroupNormalization", "InstanceNormalization"}))
      return norm(node, masking);
    return kNoTensor;
  }

  /// Pools the masked input, and then replaces the fill value by zero, since the fill would
  /// overflow in the next layer's tail.
  TensorId pooled(const Node& node, const Masking& masking) {
    const TensorId y = on_masked_input(node, masking);
    return builder_.where(builder_.less(number(-kLargestFp16, y), y), y, builder_.zero_like(y));
  }

  TensorId on_masked_input(Node node, const Masking& masking) {
    node.inputs[0] = masked(node, masking);
    node.origin = -1;
    const Shape shape = builder_.shape(node.outputs[0]);
    return builder_.compute(std::move(node), shape);
  }

  /// Takes the mean over the padded length and rescales it, since a sum could overflow fp16.
  TensorId mean(const Node& node, const Masking& masking) {
    TensorId y = on_masked_input(node, masking);
    for (const Index axis : masking.axes) {
      const TensorId share =
          builder_.reduce("ReduceMean", mask_along(node.inputs[0], axis), {2}, {});
      y = binary(builder_, "Div", y, builder_.reshape(share, Shape(builder_.shape(y).size(), 1)));
    }
    return y;
  }

  TensorId norm(const Node& node, const Masking& masking) {
    const Shape shape = builder_.shape(node.inputs[0]);
    NormalizeTime norm{.groups = attribute(node, "num_groups", shape[1]),
                       .epsilon = epsilon_of(node)};
    const bool is_by_group = builder_.size(node.inputs[1], 0) == norm.groups;
    if (is_by_group) norm.parameters = {node.inputs[1], node.inputs[2]};
    const TensorId x = builder_.reshape(masked(node, masking), {shape[0], shape[1], 1, shape[2]});
    const TensorId mask = builder_.reshape(mask_along(node.inputs[0], 2), {1, 1, 1, shape[2]});
    TensorId y = masked_norm(builder_, norm, x, x, mask);
    for (std::size_t i = 1; !is_by_group && i <= 2; ++i) {
      y = binary(builder_, i == 1 ? "Mul" : "Add", y,
                 builder_.reshape(node.inputs[i], {1, shape[1], 1, 1}));
    }
    return builder_.reshape(y, shape);
  }

  /// Each sample after the true end is chosen from a shifted copy of the signal.
  TensorId with_copies(const Node& pad, Index axis) {
    const auto [before, after] = (*padding_of(graph_, pad))[axis];
    const auto mode = attribute<std::string>(pad, "mode", "");
    const TensorId x =
        builder_.pad(builder_.pad(pad.inputs[0], axis, before, 0, mode), axis, 0, after);
    const Index size = builder_.size(x, axis);
    // The shift is a rotation, since a Pad would trigger a fault of the compiler. The samples that
    // wrap around are never selected.
    const auto delayed = [&](TensorId id, Index along, Index by) {
      if (by == 0) return id;
      return builder_.concat(
          {builder_.slice(id, along, size - by, size), builder_.slice(id, along, 0, size - by)},
          along);
    };
    const TensorId inside = builder_.pad(mask_along(pad.inputs[0], axis), 2, before, after);
    TensorId y = x;
    for (Index by = 1; by <= after; ++by) {
      const TensorId place =
          binary(builder_, "Sub", delayed(inside, 2, by), delayed(inside, 2, by - 1));
      y = builder_.where(condition(place, x, axis), delayed(x, axis, mode == "edge" ? by : 2 * by),
                         y);
    }
    return y;
  }

  const OpenModel& model_;
  const PaddedPart& part_;
  Index length_;
  Graph& graph_;
  Builder builder_;
  Sizes sizes_;
  std::map<Index, TensorId> inputs_;
};

}  // namespace

Piece padded_piece(const OpenModel& model, const PaddedPart& part, Index longest,
                   const Reread& reread) {
  Piece piece{
      .graph = read_again(model, part, longest, reread), .hops = longest, .longest = longest};
  MaskWriter(model, part, longest, piece.graph).write();
  remove_dead_nodes(piece.graph);
  return piece;
}

PaddedEdges edges_of(const OpenModel& model, const PaddedPart& part, const Piece& piece) {
  LengthRange range = part.range;
  const auto edge = [&](TensorId id) {
    PaddedEdge described{model.graph.tensors[id].name, model.graph.tensors[id].type};
    for (const Length& size : *model.lengths.facts[id].sizes) {
      described.shape.push_back(size.varies() ? PaddedSize(range.law_of(size).value())
                                              : PaddedSize(size.at(0)));
    }
    return described;
  };
  PaddedEdges edges;
  std::set<std::string> masks;
  for (const TensorId id : piece.graph.inputs) {
    if (id < std::ssize(model.graph.tensors)) {
      edges.inputs.push_back(edge(id));
    } else {
      masks.insert(piece.graph.tensors[id].name);
    }
  }
  std::ranges::transform(part.outputs, std::back_inserter(edges.outputs), edge);
  const Sizes sizes = masked_sizes(model, part);
  for (Index number = 0; number < std::ssize(sizes); ++number) {
    if (!masks.contains(mask_name(number))) continue;
    edges.masks.push_back({mask_name(number),
                           ElementType::Float32,
                           {Index{1}, Index{1}, range.law_of(sizes[number]).value()}});
  }
  return edges;
}

}  // namespace wavefold
