#include "padded/parts.h"

#include <algorithm>
#include <utility>

#include "graph/operands.h"
#include "graph/ops.h"

namespace wavefold {
namespace {

bool is_product(const OpenModel& model, const Node& node) {
  return macs(model.graph, node) > 0 && !model.is_steady(node) && !model.follows_from_lengths(node);
}

/// Whether the op may read or write values that fp16 cannot hold.
bool may_leave_range(const OpenModel& model, const Node& node) {
  return op_of(node).has(kHasPoles) || is_op(node, "LogSoftmax") ||
         (is_op(node, "Div") && !model.is_steady(node.inputs[1]));
}

Marks legal_nodes(const PaddingRules& rules) {
  Marks legal;
  for (const auto& masks : rules.masks) legal.push_back(masks.has_value());
  return legal;
}

/// The nodes among `within` that lie after or ahead of a marked one, by a path that stays within.
Marks spread(const Graph& graph, Marks nodes, const Marks& within, bool forwards) {
  Marks tensors(graph.tensors.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const std::size_t index = forwards ? i : nodes.size() - 1 - i;
    const Node& node = graph.nodes[index];
    const std::vector<TensorId> values = value_inputs(node);
    nodes[index] =
        within[index] && (nodes[index] || any_marked(forwards ? values : node.outputs, tensors));
    if (nodes[index]) mark(forwards ? node.outputs : values, tensors);
  }
  return nodes;
}

/// Whether the CPU need not compute the operand, since the part holds it as a constant.
bool is_folded(const OpenModel& model, const PaddingRules& rules, const Node& reader, TensorId id) {
  return model.is_steady(id) ||
         (model.is_from_length[id] &&
          (rules.tails[id] || std::ranges::count(value_inputs(reader), id) == 0));
}

/// Gives each node the number of times that the work must leave the NPU ahead of it. The nodes of
/// one level can therefore run in one call.
class Levels {
 public:
  Levels(const OpenModel& model, const PaddingRules& rules, const std::vector<Group>& groups)
      : model_(model),
        rules_(rules),
        of_node_(rules.masks.size()),
        follows_product_(rules.masks.size()) {
    for (bool has_risen = true; std::exchange(has_risen, false);) {
      for (std::size_t index = 0; index < of_node_.size(); ++index) visit(index);
      for (const Group& group : groups) {
        Index level = 0;
        for (const std::int32_t node : group) level = std::max(level, of_node_[node]);
        // Groups that wait for each other would rise without end.
        level = std::min(level, std::ssize(of_node_));
        for (const std::int32_t node : group)
          has_risen |= std::exchange(of_node_[node], level) < level;
      }
    }
  }

  /// The nodes of the level with the most work, from its first product on.
  [[nodiscard]] Marks heaviest() const {
    std::map<Index, Index> work{{0, 0}};
    for (std::size_t index = 0; index < of_node_.size(); ++index) {
      if (follows_product_[index])
        work[of_node_[index]] += macs(model_.graph, model_.graph.nodes[index]);
    }
    const Index level =
        std::ranges::max_element(work, {}, [](const auto& own) { return own.second; })->first;
    Marks nodes = follows_product_;
    for (std::size_t index = 0; index < nodes.size(); ++index)
      nodes[index] = nodes[index] && of_node_[index] == level;
    return nodes;
  }

  [[nodiscard]] bool follows_product(std::int32_t node) const { return follows_product_[node]; }

 private:
  void visit(std::size_t index) {
    const Node& node = model_.graph.nodes[index];
    const bool is_legal = rules_.masks[index].has_value();
    std::vector<std::int32_t> sources;
    // The CPU computes such a shape from an input's, and so need not wait for the NPU.
    if (model_.input_behind(node) != kNoTensor) return;
    for (const TensorId id : reads_of(node)) {
      if (model_.links.producer[id] >= 0 && !(is_legal && is_folded(model_, rules_, node, id)))
        sources.push_back(model_.links.producer[id]);
    }
    Index& level = of_node_[index];
    for (const std::int32_t from : sources)
      level = std::max(level, of_node_[from] + (!is_legal && follows_product_[from] ? 1 : 0));
    const auto continues = [&](std::int32_t from) {
      return follows_product_[from] && of_node_[from] == level;
    };
    follows_product_[index] =
        is_legal && (is_product(model_, node) || std::ranges::any_of(sources, continues));
  }

  const OpenModel& model_;
  const PaddingRules& rules_;
  std::vector<Index> of_node_;
  Marks follows_product_;
};

/// Leaves the ops after the last product to the CPU, unless the CPU would then need a call for
/// those ops alone.
Marks without_tail(const OpenModel& model, const Marks& nodes) {
  const Graph& graph = model.graph;
  Marks products(nodes.size());
  for (std::size_t index = 0; index < nodes.size(); ++index)
    products[index] = is_product(model, graph.nodes[index]);
  Marks trimmed = spread(graph, products, nodes, false);
  const auto is_elsewhere = [&](std::int32_t reader) {
    const Node& own = graph.nodes[reader];
    return !nodes[reader] && !model.follows_from_lengths(own) && !model.is_steady(own);
  };
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    if (!nodes[index]) continue;
    if (!trimmed[index] && may_leave_range(model, graph.nodes[index])) return trimmed;
    for (const TensorId id : graph.nodes[index].outputs) {
      if (id != kNoTensor && std::ranges::any_of(model.links.readers[id], is_elsewhere))
        return trimmed;
    }
  }
  return nodes;
}

/// Adds the light ops that lead to the nodes, such as those that make a mask from a vector.
Marks with_lead_in(const OpenModel& model, const PaddingRules& rules, const Levels& levels,
                   const Marks& nodes) {
  Marks within = nodes;
  for (std::int32_t index = 0; index < std::ssize(within); ++index) {
    const auto& masks = rules.masks[index];
    within[index] = within[index] || (masks && masks->empty() && !levels.follows_product(index) &&
                                      !may_leave_range(model, model.graph.nodes[index]));
  }
  return spread(model.graph, nodes, within, false);
}

void find_edges(const OpenModel& model, const Marks& members, PaddedPart& part) {
  const Graph& graph = model.graph;
  Marks is_listed(graph.tensors.size());
  Marks is_constant_here(graph.tensors.size());
  const auto list = [&](TensorId id, std::vector<TensorId>& edges) {
    const std::int32_t from = model.links.producer[id];
    if (!is_listed[id] && (from < 0 || !members[from])) edges.push_back(id);
    is_listed[id] = true;
  };
  for (std::size_t index = 0; index < members.size(); ++index) {
    if (!members[index]) continue;
    for (const TensorId id : reads_of(graph.nodes[index])) {
      if (is_folded(model, part.rules, graph.nodes[index], id)) {
        is_constant_here[id] = true;
      } else {
        list(id, part.inputs);
      }
    }
  }
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (model.is_steady(*node) || !any_marked(node->outputs, is_constant_here)) continue;
    for (const TensorId id : reads_of(*node)) {
      if (model.is_steady(id) || model.is_from_length[id]) {
        is_constant_here[id] = true;
      } else {
        list(id, part.measured);
      }
    }
  }
}

/// The padded part for the level with the most work. None if no level has enough work.
std::optional<PaddedPart> heaviest_part(const OpenModel& model, const LengthRange& range,
                                        Marks allowed, const std::vector<Group>& groups,
                                        double least_macs) {
  while (true) {
    LengthRange trial = range;
    const PaddingRules rules = padding_rules(model, allowed, trial);
    const Levels levels(model, rules, groups);
    const Marks own = without_tail(model, levels.heaviest());
    if (macs_in(model.graph, own) < std::max(least_macs, 1.0)) return std::nullopt;
    const Marks members = with_lead_in(model, rules, levels, own);
    // Derive the rules again for the members alone, whose new inputs may need other masks or have
    // no law.
    PaddedPart part{.range = range};
    part.rules = padding_rules(model, members, part.range);
    const Marks legal = legal_nodes(part.rules);
    for (std::int32_t index = 0; index < std::ssize(members); ++index) {
      if (own[index]) part.nodes.push_back(index);
      if (members[index] && !legal[index]) allowed[index] = false;
    }
    if (legal != members) continue;
    find_edges(model, members, part);
    return part;
  }
}

}  // namespace

bool PaddedPart::can_give(const OpenModel& model, TensorId id) {
  return std::ranges::equal(
      *model.lengths.facts[id].sizes, *rules.tails[id], [&](const Length& size, const Tail& tail) {
        return range.is_steady(tail.offset) && (!size.varies() || range.law_of(size));
      });
}

PartFinder::PartFinder(const OpenModel& model, const Marks& allowed,
                       const std::vector<LengthRange>& ranges, double least_macs)
    : model_(model), least_macs_(least_macs) {
  const auto count = [](const Choice& own) {
    return std::ranges::count_if(own.rules.masks, [](auto& masks) { return masks.has_value(); });
  };
  for (const LengthRange& range : ranges) {
    LengthRange trial = range;
    Choice choice{range, padding_rules(model, allowed, trial)};
    const bool is_rival = !choices_.empty() && choices_.back().range.symbol() == range.symbol();
    if (!is_rival) {
      choices_.push_back(std::move(choice));
    } else if (count(choice) > count(choices_.back())) {
      choices_.back() = std::move(choice);
    }
  }
}

bool PartFinder::can_pad(std::int32_t node) const {
  return std::ranges::any_of(choices_,
                             [&](const Choice& own) { return own.rules.masks[node].has_value(); });
}

Cores PartFinder::cores(const Marks& served) const {
  const Graph& graph = model_.graph;
  Cores found{Marks(graph.nodes.size()), Marks(graph.nodes.size())};
  for (const Choice& choice : choices_) {
    const Marks legal = legal_nodes(choice.rules);
    Marks seeds(legal.size());
    for (std::size_t index = 0; index < seeds.size(); ++index) {
      if (!legal[index] || served[index]) continue;
      const Node& node = graph.nodes[index];
      const Op& op = op_of(node);
      const bool is_local =
          op.family == Family::Convolution || op.family == Family::Pool || op.moves();
      const auto is_steady = [&](TensorId id) { return model_.is_steady(id); };
      seeds[index] = (!is_local && !choice.rules.masks[index]->empty()) ||
                     ((op.family == Family::MatMul || is_op(node, "Einsum")) &&
                      std::ranges::none_of(node.inputs, is_steady));
    }
    const Marks core = spread(graph, seeds, spread(graph, seeds, legal, true), false);
    if (macs_in(graph, core) == 0) continue;
    mark_too(core, found.inside);
    for (const bool forwards : {false, true})
      mark_too(spread(graph, core, legal, forwards), found.attached);
  }
  return found;
}

std::vector<PaddedPart> PartFinder::parts(Marks allowed, std::vector<Group> groups) const {
  for (const Group& group : groups) {
    for (const std::int32_t node : group) allowed[node] = false;
  }
  std::vector<PaddedPart> found;
  for (const Choice& choice : choices_) {
    while (macs_in(model_.graph, allowed) >= least_macs_) {
      auto part = heaviest_part(model_, choice.range, allowed, groups, least_macs_);
      if (!part) break;
      for (const std::int32_t node : part->nodes) allowed[node] = false;
      groups.push_back(part->nodes);
      found.push_back(std::move(*part));
    }
  }
  return found;
}

}  // namespace wavefold
