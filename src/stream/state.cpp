#include "stream/state.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "graph/builder.h"
#include "graph/ops.h"
#include "graph/quantization.h"
#include "htp/chips.h"
#include "timeline/handlers.h"

namespace wavefold {
namespace {

bool only_moves(const Node& node) {
  const Op& op = op_of(node);
  return op.moves() || op.family == Family::Reshape || op.family == Family::Transpose ||
         op.family == Family::Rounding || is_op(node, "Gather");
}

/// Whether state may pass through the node. Add and Sub count, since a transposed convolution's
/// overlap, less the bias, is added to the next step's output.
bool may_carry_state(const Node& node) {
  return only_moves(node) || is_op(node, "Add") || is_op(node, "Sub");
}

/// Whether the tensor is the later part of another, with no arithmetic but a bias since the cut.
bool is_cut_out(const Graph& graph, const Links& links, TensorId id) {
  while (links.producer[id] >= 0) {
    const Node& node = graph.nodes[links.producer[id]];
    const Family family = op_of(node).family;
    if (family == Family::Split) return id == node.outputs.back();
    if (family == Family::Slice) {
      const Shape starts = integers_of(graph, input_at(node, 1)).value_or(Shape());
      return std::ranges::count(starts, 0) < std::ssize(starts);
    }
    const bool shifts = node.inputs.size() == 2 && weights_of(graph, links, node.inputs[1]);
    if (!only_moves(node) && !(may_carry_state(node) && shifts)) return false;
    id = node.inputs[0];
  }
  return false;
}

/// Whether the tensor is only ever moved, and then joined or added to a signal.
bool is_only_carried(const Graph& graph, const Links& links, TensorId id) {
  const auto carries = [&](std::int32_t reader) {
    const Node& node = graph.nodes[reader];
    if (is_constant(graph, node) || is_op(node, "Concat") || is_op(node, "Add")) return true;
    return only_moves(node) && std::ranges::all_of(node.outputs, [&](TensorId next) {
             return next == kNoTensor || is_only_carried(graph, links, next);
           });
  };
  return !links.readers[id].empty() && std::ranges::all_of(links.readers[id], carries);
}

bool are_alike(const Tensor& a, const Tensor& b) { return a.shape == b.shape && a.type == b.type; }

TensorId nearest_of(const Graph& graph, const Links& links, TensorId output,
                    const std::set<TensorId>& inputs) {
  std::set<TensorId> seen{output};
  for (std::deque<TensorId> open{output}; !open.empty(); open.pop_front()) {
    const TensorId id = open.front();
    if (inputs.contains(id) && are_alike(graph.tensors[id], graph.tensors[output])) return id;
    std::vector<std::int32_t> nodes{links.producer[id]};
    std::ranges::copy(links.readers[id], std::back_inserter(nodes));
    for (const std::int32_t index : nodes) {
      if (index < 0 || !may_carry_state(graph.nodes[index])) continue;
      std::vector<TensorId> near = graph.nodes[index].inputs;
      std::ranges::copy(graph.nodes[index].outputs, std::back_inserter(near));
      for (const TensorId next : near) {
        if (next != kNoTensor && !weights_of(graph, links, next) && seen.insert(next).second)
          open.push_back(next);
      }
    }
  }
  return kNoTensor;
}

/// The tensor that `id` is a copy of, apart from quantization.
TensorId original_of(const Graph& graph, const Links& links, TensorId id) {
  while (links.producer[id] >= 0) {
    const Node& node = graph.nodes[links.producer[id]];
    const Family family = op_of(node).family;
    const Shape steps =
        family == Family::Slice ? integers_of(graph, input_at(node, 4)).value_or(Shape()) : Shape();
    const bool copies = family == Family::Rounding || family == Family::Reshape ||
                        is_op(node, "Identity") ||
                        (family == Family::Slice && std::ranges::count(steps, -1) == 0);
    if (!copies || graph.tensors[node.inputs[0]].shape != graph.tensors[id].shape) break;
    id = node.inputs[0];
  }
  return id;
}

/// Whether a convolution or a pool goes on to slide along this axis of the tensor.
bool is_slid_along(const Graph& graph, const Links& links, TensorId id, Index axis) {
  return std::ranges::any_of(links.readers[id], [&](std::int32_t reader) {
    const Node& node = graph.nodes[reader];
    const Family family = op_of(node).family;
    if (node.inputs[0] != id) return false;
    if (family == Family::Convolution || family == Family::Pool) return axis >= 2;
    const TensorId next = node.outputs[0];
    if (family == Family::Transpose) {
      const Shape order = attribute<Shape>(node, "perm", {});
      const auto place = std::ranges::find(order, axis);
      return place != order.end() && is_slid_along(graph, links, next, place - order.begin());
    }
    const bool keeps_axes = family == Family::Rounding || family == Family::Pad ||
                            (family == Family::Elementwise && links.readers[id].size() == 1 &&
                             graph.tensors[next].shape == graph.tensors[id].shape);
    return keeps_axes && is_slid_along(graph, links, next, axis);
  });
}

/// Finds the input that `output` continues when a step is as long as its history. The output is
/// then the whole chunk, with no Slice to mark it as state. The input must be the one that is
/// concatenated just ahead of that chunk, along time.
TensorId history_of(const Graph& graph, const Links& links, TensorId output,
                    const std::set<TensorId>& inputs) {
  const TensorId chunk = original_of(graph, links, output);
  for (const Node& node : graph.nodes) {
    if (!is_op(node, "Concat") || node.inputs.size() != 2) continue;
    const TensorId past = original_of(graph, links, node.inputs[0]);
    if (past == chunk || !inputs.contains(past) ||
        original_of(graph, links, node.inputs[1]) != chunk ||
        !are_alike(graph.tensors[past], graph.tensors[output])) {
      continue;
    }
    const Index rank = std::ssize(*graph.tensors[past].shape);
    const Index axis = positive_axis(attribute<Index>(node, "axis", 0), rank);
    if (is_slid_along(graph, links, node.outputs[0], axis)) return past;
  }
  return kNoTensor;
}

/// A state that goes in as Concat(state, x), and comes out as a Slice of that.
struct History {
  TensorId input;
  TensorId output;
  Shape order;  ///< The order of axes that puts time ahead of the channels.
  std::optional<Quantization> grid;
};

std::optional<History> as_history(const Graph& graph, const Links& links, const StatePair& pair) {
  const auto named = [&](const std::vector<TensorId>& ids, const std::string& name) {
    return *std::ranges::find(ids, name, [&](TensorId id) { return graph.tensors[id].name; });
  };
  History history{named(graph.inputs, pair.input), named(graph.outputs, pair.output)};
  const Tensor& tensor = graph.tensors[history.input];
  TensorId id = history.input;
  const Node* reader = nullptr;
  while (links.readers[id].size() == 1) {
    reader = &graph.nodes[links.readers[id][0]];
    if (op_of(*reader).family != Family::Rounding) break;
    id = reader->outputs[0];
  }
  if (reader == nullptr || !is_op(*reader, "Concat") || !is_float(tensor.type) ||
      links.is_output[history.input] || element_count(*tensor.shape) == 0) {
    return std::nullopt;
  }
  const Index rank = std::ssize(*tensor.shape);
  const Index time = positive_axis(attribute<Index>(*reader, "axis", 0), rank);
  if (time < 1 || time >= rank) return std::nullopt;
  history.grid = graph.tensors[id].quantization;
  for (Index axis = 0; axis < rank; ++axis) history.order.push_back(axis);
  if (time > 1)
    std::rotate(history.order.begin() + 1, history.order.begin() + 2, history.order.end());
  return history;
}

/// A Transpose, or a Reshape where that moves no element.
TensorId reordered(Builder& builder, TensorId x, const Shape& order) {
  Shape shape;
  Shape long_axes;
  for (const Index axis : order) {
    shape.push_back(builder.size(x, axis));
    if (shape.back() > 1) long_axes.push_back(axis);
  }
  return std::ranges::is_sorted(long_axes) ? builder.reshape(x, shape)
                                           : builder.transpose(x, order);
}

StatePair pack(Graph& graph, Builder& builder, const std::vector<History>& group, Index depth,
               const std::string& name) {
  Index rows = 0;
  for (const History& each : group) rows += element_count(builder.shape(each.input)) / depth;
  builder.set_layer(name);
  const auto& grid = group[0].grid;
  // A tensor of rank 2 is not a signal, so no region absorbs the packing ops and folds them.
  const TensorId input = builder.placeholder(builder.type(group[0].input), {rows, depth}, {});
  const TensorId whole = grid ? builder.quantize(input, *grid) : input;
  StatePair pair{name, "next_" + name};
  std::vector<TensorId> parts;
  rows = 0;
  for (const History& each : group) {
    const Index count = element_count(builder.shape(each.input)) / depth;
    pair.slots.push_back({graph.tensors[each.input].name, graph.tensors[each.output].name,
                          rows * depth, each.order});
    const TensorId following = reordered(builder, each.output, each.order);
    Shape back(each.order.size());
    for (Index axis = 0; axis < std::ssize(back); ++axis) back[each.order[axis]] = axis;
    const TensorId part = builder.slice(whole, 0, rows, rows + count);
    const TensorId state =
        reordered(builder, builder.reshape(part, builder.shape(following)), back);
    for (Node& node : graph.nodes) std::ranges::replace(node.inputs, each.input, state);
    parts.push_back(builder.reshape(following, {count, depth}));
    std::erase(graph.inputs, each.input);
    std::erase(graph.outputs, each.output);
    rows += count;
  }
  const TensorId output = builder.concat(parts, 0);
  graph.tensors[input].name = pair.input;
  graph.tensors[output].name = pair.output;
  graph.inputs.push_back(input);
  graph.outputs.push_back(output);
  return pair;
}

}  // namespace

std::vector<StatePair> find_state(const Graph& graph) {
  const Links links(graph);
  std::set<TensorId> inputs;
  for (const TensorId id : graph.inputs) {
    if (graph.tensors[id].shape && is_only_carried(graph, links, id)) inputs.insert(id);
  }
  if (graph.outputs.size() == 1) return {};
  std::map<TensorId, TensorId> input_of;
  for (const TensorId output : graph.outputs) {
    if (inputs.empty() || !is_cut_out(graph, links, output)) continue;
    const TensorId input = nearest_of(graph, links, output, inputs);
    if (inputs.erase(input) > 0) input_of[output] = input;
  }
  // Sliced outputs were paired first, since a whole chunk may also be an ordinary output.
  for (const TensorId output : graph.outputs) {
    if (inputs.empty() || input_of.contains(output)) continue;
    const TensorId input = history_of(graph, links, output, inputs);
    if (inputs.erase(input) > 0) input_of[output] = input;
  }
  std::vector<StatePair> pairs;
  for (const TensorId output : graph.outputs) {
    if (const auto pair = input_of.extract(output)) {
      pairs.push_back({graph.tensors[pair.mapped()].name, graph.tensors[output].name});
    }
  }
  return pairs;
}

std::vector<StatePair> repack_state(Graph& graph, const std::vector<StatePair>& pairs,
                                    bool will_be_quantized) {
  annotate_quantization(graph);
  const Links links(graph);
  std::vector<StatePair> result;
  std::vector<std::pair<Index, std::vector<History>>> groups;
  for (const StatePair& pair : pairs) {
    const auto history = as_history(graph, links, pair);
    if (!history) {
      result.push_back(pair);
      continue;
    }
    const Tensor& tensor = graph.tensors[history->input];
    const Index depth = element_count(*tensor.shape) % kTileDepth == 0 ? kTileDepth : 1;
    // States are packed together only if they share a scale, since a tensor has just one.
    const auto group = std::ranges::find_if(groups, [&](const auto& other) {
      return (history->grid || !will_be_quantized) && other.first == depth &&
             other.second[0].grid == history->grid &&
             graph.tensors[other.second[0].input].type == tensor.type;
    });
    (group == groups.end() ? groups.emplace_back(depth, std::vector<History>()) : *group)
        .second.push_back(*history);
  }
  Builder builder(graph, marked_names(graph));
  Index number = 0;
  for (const auto& [depth, group] : groups) {
    std::string name;
    do {
      name = "packed_state_" + std::to_string(number++);
    } while (std::ranges::count(graph.tensors, name, &Tensor::name) > 0);
    result.push_back(pack(graph, builder, group, depth, name));
  }
  sort_nodes(graph);
  return result;
}

}  // namespace wavefold
