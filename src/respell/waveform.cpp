// Ops on a waveform of rank 2 get a channel axis, so that they can join the region beside them.
#include <algorithm>

#include "graph/ops.h"
#include "respell/rows.h"

namespace wavefold {
namespace {

bool is_waveform(const Speller& speller, TensorId id) {
  return speller.is_plain_float(id) && speller.rank(id) == 2;
}

/// Whether the node reshapes a waveform into a signal of one channel, or back.
bool adds_or_drops_channel(const Speller& speller, const Node& node) {
  if (op_of(node).family != Family::Reshape) return false;
  const auto [flat, deep] =
      std::minmax({node.inputs[0], node.outputs.at(0)},
                  [&](TensorId a, TensorId b) { return speller.rank(a) < speller.rank(b); });
  return is_waveform(speller, flat) && speller.rank(deep) > 2 && speller.size(flat, 1) > 1 &&
         speller.size(deep, 0) == speller.size(flat, 0) &&
         std::ranges::count(speller.shape(deep), speller.size(flat, 1)) > 0;
}

/// Whether a convolution reads or writes a signal of one channel within a few ops of `border`, the
/// reshape that adds or drops the channel axis.
bool is_beside_convolution(const Speller& speller, const Node& border) {
  constexpr int kFurthest = 8;
  const bool leads_in = speller.rank(border.inputs[0]) == 2;
  const Node* node = &border;
  for (int distance = 0; distance < kFurthest; ++distance) {
    const TensorId id = leads_in ? node->outputs.at(0) : input_at(*node, 0);
    if (id == kNoTensor) return false;
    const std::vector<std::int32_t>& readers = speller.links.readers[id];
    const std::int32_t reader = readers.empty() ? -1 : readers[0];
    const std::int32_t next = leads_in ? reader : speller.links.producer[id];
    if (next < 0) return false;
    node = &speller.source.nodes[next];
    if (op_of(*node).family != Family::Convolution) continue;
    const Shape shape = speller.source.tensors[id].shape.value_or(Shape());
    return shape.size() > 2 && shape[1] == 1;
  }
  return false;
}

bool works_along_time(const Speller& speller, const Node& node) {
  const TensorId y = node.outputs.at(0);
  if (node.outputs.size() != 1 || y == kNoTensor || !is_waveform(speller, y) ||
      (!is_waveform(speller, node.inputs[0]) && op_of(node).family != Family::Elementwise)) {
    return false;
  }
  const bool keeps_batch =
      speller.rank(node.inputs[0]) == 2 && speller.size(node.inputs[0], 0) == speller.size(y, 0);
  const auto is_plain = [&](TensorId id) { return speller.is_plain_float(id); };
  switch (op_of(node).family) {
    case Family::Elementwise:
      return std::ranges::all_of(reads_of(node), is_plain) && node.op != "PRelu";
    case Family::Concat:
      return std::ranges::all_of(node.inputs, is_plain) && keeps_batch &&
             attribute<Index>(node, "axis", 0) % 2 != 0;
    case Family::Slice: {
      const auto runs = sliced_runs(speller.source, node);
      return runs && keeps_batch && std::ranges::count(*runs, 1, &Run::step) == 2;
    }
    case Family::Pad: {
      const auto padding = padding_of(speller.source, node);
      return padding && (*padding)[0] == Padding() &&
             std::min((*padding)[1].first, (*padding)[1].second) >= 0;
    }
    default:
      return false;
  }
}

TensorId with_channel(Speller& speller, const Node& node,
                      const std::function<TensorId(TensorId)>& lifted) {
  const Family family = op_of(node).family;
  const Shape flat = speller.shape(node.outputs[0]);
  const TensorId x = lifted(node.inputs[0]);
  if (family == Family::Reshape) {
    const Index length = element_count(flat) / flat[0];
    return speller.reshape(x, flat.size() == 2 ? Shape{flat[0], 1, length} : flat);
  }
  if (family == Family::Slice) {
    const Run run = sliced_runs(speller.source, node).value()[1];
    return speller.slice(x, 2, run.first, run.first + run.count);
  }
  if (family == Family::Pad) {
    const auto [before, after] = padding_of(speller.source, node).value()[1];
    return speller.pad(x, 2, before, after, attribute<std::string>(node, "mode", "constant"),
                       input_at(node, 2));
  }
  std::vector<TensorId> operands;
  std::ranges::transform(node.inputs, std::back_inserter(operands), lifted);
  if (family == Family::Concat) return speller.concat(operands, 2);
  return speller.apply_like(node, std::move(operands), {flat[0], 1, flat[1]});
}

}  // namespace

std::vector<Group> find_waveform_chains(const Speller& speller) {
  const std::vector<Node>& nodes = speller.source.nodes;
  std::vector<bool> is_border(nodes.size());
  std::vector<bool> is_member(nodes.size());
  Partition chains(nodes.size() + speller.source.tensors.size());
  for (Index index = 0; index < std::ssize(nodes); ++index) {
    const Node& node = nodes[index];
    if (!speller.may_change(node)) continue;
    is_border[index] = adds_or_drops_channel(speller, node);
    is_member[index] = is_border[index] || works_along_time(speller, node);
    if (!is_member[index]) continue;
    std::vector<TensorId> tensors = reads_of(node);
    tensors.push_back(node.outputs[0]);
    for (const TensorId id : tensors) {
      if (is_waveform(speller, id) && speller.size(id, 1) > 1 && !speller.is_plain_constant(id))
        chains.join(index, std::ssize(nodes) + id);
    }
  }
  std::vector<Group> groups = groups_in(chains, is_member);
  // A vector with one value for each channel also has rank 2, so a chain counts as a waveform only
  // if it meets a convolution.
  const auto meets_convolution = [&](std::int32_t index) {
    return is_border[index] && is_beside_convolution(speller, nodes[index]);
  };
  std::erase_if(groups, [&](const Group& group) {
    return std::ranges::none_of(group, meets_convolution) ||
           std::ranges::all_of(group, [&](std::int32_t index) { return is_border[index]; });
  });
  return groups;
}

bool write_waveform_chain(Speller& speller) {
  std::map<TensorId, TensorId> signals;
  const auto lifted = [&](TensorId id) {
    if (signals.contains(id)) return signals[id];
    if (id == kNoTensor || speller.rank(id) != 2) return id;
    const Shape shape{speller.size(id, 0), 1, speller.size(id, 1)};
    const auto values = speller.floats_of(id);
    return values ? speller.floats(*values, shape, id) : speller.reshape(id, shape);
  };
  for (const std::int32_t index : speller.group()) {
    const Node& node = speller.source.nodes[index];
    speller.set_layer(node.layer);
    const TensorId y = node.outputs[0];
    signals[y] = with_channel(speller, node, lifted);
    if (speller.is_read_outside(y)) speller.give(y, signals[y]);
  }
  return true;
}

}  // namespace wavefold
