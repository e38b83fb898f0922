#include "package/split.h"

#include <algorithm>
#include <set>
#include <utility>

#include "graph/ops.h"
#include "graph/patterns.h"
#include "stream/fp16.h"
#include "timeline/planes.h"
#include "timeline/windows.h"

namespace wavefold {
namespace {

// A call costs a device up to some milliseconds, which a smaller share of the work does not repay.
constexpr double kLeastShare = 0.03;

using Marks = std::vector<bool>;

bool any_marked(const std::vector<TensorId>& ids, const Marks& marks) {
  return std::ranges::any_of(ids, [&](TensorId id) { return id != kNoTensor && marks[id]; });
}

void mark(const std::vector<TensorId>& ids, Marks& marks) {
  for (const TensorId id : ids) {
    if (id != kNoTensor) marks[id] = true;
  }
}

/// The nodes that the values of the marked tensors come from, or go to.
Marks reached(const Graph& graph, Marks tensors, bool forwards) {
  Marks nodes(graph.nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const std::size_t index = forwards ? i : nodes.size() - 1 - i;
    const Node& node = graph.nodes[index];
    if (is_constant(graph, node)) continue;
    nodes[index] = any_marked(forwards ? reads_of(node) : node.outputs, tensors);
    if (nodes[index]) mark(forwards ? node.outputs : reads_of(node), tensors);
  }
  return nodes;
}

double macs_in(const Graph& graph, const Marks& nodes) {
  double total = 0;
  for (std::size_t index = 0; index < nodes.size(); ++index)
    total += nodes[index] ? static_cast<double>(macs(graph, graph.nodes[index])) : 0;
  return total;
}

/// The least change of its input can change its output by a whole step, or adds up without bound.
bool magnifies_errors(const Graph& graph, const Node& node) {
  static const std::set<std::string, std::less<>> ops = {"ArgMax", "ArgMin", "Ceil",  "CumSum",
                                                         "Floor",  "Mod",    "Round", "TopK"};
  const auto holds_floats = [&](TensorId id) {
    return id != kNoTensor && is_float(graph.tensors[id].type);
  };
  const bool truncates = is_op(node, "Cast") && !holds_floats(node.outputs[0]);
  return holds_floats(input_at(node, 0)) && (ops.contains(node.op) || truncates);
}

class Splitter {
 public:
  Splitter(const OpenModel& model, const std::vector<Observation>& samples, const Bounds& bounds,
           const Options& options)
      : model_(model),
        graph_(model.graph),
        links_(model.graph),
        samples_(samples),
        precision_(options.precision),
        chooses_(bounds.inputs.empty() && bounds.outputs.empty()),
        on_cpu_(nodes_matching(model.graph, options.leave_alone)),
        total_macs_(macs_in(graph_, Marks(on_cpu_.size(), true))) {
    if (chooses_) keep_exact_what_is_magnified();
    for (std::size_t index = 0; index < on_cpu_.size(); ++index) {
      const Node& node = graph_.nodes[index];
      on_cpu_[index] = on_cpu_[index] || !model.why_by_length(node).empty() ||
                       (!is_constant(graph_, node) && any_marked(reads_of(node), model.grows));
    }
    keep_outside(bounds.inputs, true);
    keep_outside(bounds.outputs, false);
  }

  Split run() {
    while (true) {
      Split found;
      if (!find_networks(found) || !find_cpu_parts(found)) continue;
      found.refusals.insert(found.refusals.begin(), overflows_.begin(), overflows_.end());
      return found;
    }
  }

 private:
  [[nodiscard]] Marks tensors_of(const std::vector<TensorId>& ids) const {
    Marks tensors(graph_.tensors.size());
    mark(ids, tensors);
    return tensors;
  }

  /// Such as a duration that is rounded up, or a pitch that is summed into a phase: if the NPU's
  /// rounding came ahead of those, every later sample would differ.
  void keep_exact_what_is_magnified() {
    std::vector<TensorId> convolved;
    for (const Node& node : graph_.nodes) {
      if (op_of(node).family == Family::Convolution) convolved.push_back(node.inputs[0]);
    }
    const Marks leads_to_conv = reached(graph_, tensors_of(convolved), false);
    std::vector<TensorId> sensitive;
    for (std::size_t index = 0; index < on_cpu_.size(); ++index) {
      if (leads_to_conv[index] && magnifies_errors(graph_, graph_.nodes[index]))
        sensitive.push_back(graph_.nodes[index].outputs[0]);
    }
    const Marks ahead = reached(graph_, tensors_of(sensitive), false);
    for (std::size_t index = 0; index < on_cpu_.size(); ++index)
      on_cpu_[index] = on_cpu_[index] || ahead[index];
  }

  void keep_outside(const std::vector<std::string>& names, bool are_inputs) {
    if (names.empty()) return;
    Marks tensors(graph_.tensors.size());
    for (std::size_t id = 0; id < tensors.size(); ++id)
      tensors[id] = std::ranges::count(names, graph_.tensors[id].name) > 0;
    const Marks inside = reached(graph_, tensors, are_inputs);
    for (std::size_t index = 0; index < on_cpu_.size(); ++index)
      on_cpu_[index] = on_cpu_[index] || !inside[index];
  }

  /// False if all of them were there already.
  bool move_to_cpu(const Region& region, const std::function<bool(std::int32_t)>& is_meant) {
    bool moved = false;
    for (const std::int32_t node : region.nodes) {
      if (!on_cpu_[node] && is_meant(node)) on_cpu_[node] = moved = true;
    }
    return moved;
  }

  /// A step that needs the whole signal, and a late Exp or the like, whose range fp16 may not hold.
  bool move_awkward_steps(const Region& region) {
    const auto varies = [&](const Port& entry) { return model_.varies(entry.tensor); };
    const auto is_open = [&](TensorId id) { return !model_.lengths.open_axes(id).empty(); };
    // A convolution takes in the Concat ahead of it as its past, but only the Concat has to go.
    const auto joins_time = [&](std::int32_t index) {
      const Node& node = graph_.nodes[index];
      if (!is_op(node, "Concat")) return false;
      const Index rank = std::ssize(*graph_.tensors[node.outputs[0]].shape);
      const auto is_signal = [&](TensorId id) { return !graph_.tensors[id].data; };
      return model_.size(node.outputs[0], floor_mod(attribute<Index>(node, "axis", 0), rank))
                 .varies() &&
             std::ranges::count_if(reads_of(node), is_signal) > 1;
    };
    if (move_to_cpu(region, joins_time)) return true;
    std::set<std::string> layers;
    for (const Step& step : region.steps) {
      // With no slack, it would leave every length off the hop to the fallback.
      const Taps taps = taps_of(step);
      if (!why_not_at_any_length(region, step).empty() ||
          (taps.stride > 1 && !taps.slack && std::ranges::any_of(region.entries, varies)) ||
          std::ranges::any_of(side_inputs(step), is_open))
        layers.insert(step.layer);
      if (!chooses_ || !may_leave_its_domain(step)) continue;
      const Node& node = *std::ranges::find(graph_.nodes, step.layer, &Node::layer);
      if (macs_in(graph_, reached(graph_, tensors_of(node.outputs), true)) <
          kLeastShare * total_macs_)
        layers.insert(step.layer);
    }
    return move_to_cpu(
        region, [&](std::int32_t node) { return layers.contains(graph_.nodes[node].layer); });
  }

  /// The nodes that write or read a value which fp16 cannot hold.
  bool move_overflows(const Region& region) {
    std::vector<TensorId> tensors;
    for (const Overflow& overflow : find_overflows(graph_, region, samples_)) {
      tensors.push_back(overflow.tensor);
      if (overflows_.empty() || overflows_.back().layer != overflow.refusal.layer)
        overflows_.push_back(overflow.refusal);
    }
    const Marks is_large = tensors_of(tensors);
    return move_to_cpu(region, [&](std::int32_t node) {
      return any_marked(graph_.nodes[node].outputs, is_large) ||
             any_marked(reads_of(graph_.nodes[node]), is_large);
    });
  }

  /// A node that reads what is made from the shape of one of the region's own tensors, such as
  /// noise of that length. The region would have to wait for itself.
  bool move_feedback(const Region& region, const std::vector<Region>& regions) {
    Marks is_own(graph_.tensors.size());
    for (const std::int32_t node : region.nodes) mark(graph_.nodes[node].outputs, is_own);
    Marks is_later = is_own;
    const auto reads_later = [&](std::int32_t node) {
      return any_marked(reads_of(graph_.nodes[node]), is_later);
    };
    // Another region runs as a whole, so all of it is later if any of it is.
    for (Marks before; before != is_later;) {
      before = is_later;
      for (const Node& node : graph_.nodes) {
        if (any_marked(reads_of(node), is_later)) mark(node.outputs, is_later);
      }
      for (const Region& other : regions) {
        if (std::ranges::none_of(other.nodes, reads_later)) continue;
        for (const std::int32_t node : other.nodes) mark(graph_.nodes[node].outputs, is_later);
      }
    }
    const auto comes_back = [&](TensorId id) {
      return is_later[id] && !is_own[id] &&
             (!graph_.tensors[id].data ||
              std::ranges::count(region.entries, id, &Port::tensor) > 0);
    };
    return move_to_cpu(region, [&](std::int32_t node) {
      return std::ranges::any_of(reads_of(graph_.nodes[node]), comes_back);
    });
  }

  /// A norm ahead of the first convolution can run on the CPU, which lets the rest of the network
  /// run in windows.
  static bool has_norms_only_at_its_start(const Region& region) {
    Marks follows_conv(region.signals.size());
    bool has_one = false;
    for (const Step& step : region.steps) {
      follows_conv[step.output] =
          step.as<Convolve>() != nullptr ||
          std::ranges::any_of(step.inputs, [&](SignalId id) { return follows_conv[id]; });
      if (step.as<NormalizeTime>() == nullptr) continue;
      if (follows_conv[step.output]) return false;
      has_one = true;
    }
    return has_one;
  }

  /// Where the CPU runs anyway, it takes the ops ahead of the first convolution and after the last.
  /// Those have little work, and often several tensors at their far end.
  bool move_ends(const Region& region) {
    std::vector<TensorId> read;
    std::vector<TensorId> written;
    for (const std::int32_t index : region.nodes) {
      const Node& node = graph_.nodes[index];
      if (macs(graph_, node) == 0) continue;
      read.push_back(node.inputs[0]);
      written.push_back(node.outputs[0]);
    }
    const auto lies_inside = [&](const std::vector<Port>& ports, const auto& edge_of) {
      return std::ranges::any_of(ports, [&](const Port& port) {
        return !edge_of(graph_, links_, port, region.signals[port.signal]);
      });
    };
    const bool trims_start =
        lies_inside(region.entries, input_edge) || has_norms_only_at_its_start(region);
    const bool trims_end = lies_inside(region.exits, output_edge);
    const Marks after_one = reached(graph_, tensors_of(written), true);
    const Marks ahead_of_one = reached(graph_, tensors_of(read), false);
    const auto is_heavy_or_rounds = [&](std::int32_t index) {
      return macs(graph_, graph_.nodes[index]) > 0 ||
             op_of(graph_.nodes[index]).family == Family::Rounding;
    };
    return move_to_cpu(region, [&](std::int32_t node) {
      return !is_heavy_or_rounds(node) &&
             ((trims_start && !after_one[node]) || (trims_end && !ahead_of_one[node]));
    });
  }

  /// Float ops on tensors of fixed size, which the NPU can run too.
  [[nodiscard]] Marks may_lie_beside() const {
    Marks allowed;
    for (const Node& node : graph_.nodes) {
      const Op& op = op_of(node);
      const bool is_known = (op.family != Family::Unknown && op.family != Family::Conversion &&
                             op.family != Family::Recurrent) ||
                            is_op(node, "Gemm");
      allowed.push_back(
          is_known &&
          std::ranges::none_of(reads_of(node), [&](TensorId id) { return model_.varies(id); }) &&
          (op.family == Family::Rounding || is_float(graph_.tensors[node.outputs[0]].type)));
    }
    return allowed;
  }

  [[nodiscard]] double share_of(const Region& region) const {
    Marks nodes(on_cpu_.size());
    for (const std::int32_t node : region.nodes) nodes[node] = true;
    return macs_in(graph_, nodes) / std::max(total_macs_, 1.0);
  }

  /// All but the heavy regions. Those may then join, where only a light one's end had parted them.
  bool move_light_work(const std::vector<Region>& regions) {
    Marks light(on_cpu_.size(), true);
    for (const Region& region : regions) {
      if (share_of(region) < kLeastShare) continue;
      for (const std::int32_t node : region.nodes) light[node] = on_cpu_[node];
    }
    return std::exchange(on_cpu_, light) != light;
  }

  /// False if it moved nodes to the CPU, so that the regions must be found again.
  bool find_networks(Split& found) {
    std::vector<Region> regions =
        find_regions_with_planes(graph_, std::bind_front(&OpenModel::time_axis, &model_),
                                 precision_, on_cpu_)
            .regions;
    if (chooses_ && move_light_work(regions)) return false;
    const Marks beside = may_lie_beside();
    bool is_settled = true;
    for (const Region& region : regions) {
      const double share = share_of(region);
      if (move_awkward_steps(region) || move_overflows(region) || move_feedback(region, regions) ||
          (chooses_ && move_ends(region))) {
        is_settled = false;
      }
      if (!is_settled) continue;
      const std::string layer = region.steps.at(0).layer;
      auto network = network_of(model_, graph_, region, beside);
      if (auto* reason = std::get_if<std::string>(&network)) {
        found.refusals.push_back({layer, std::move(*reason)});
      } else {
        found.networks.push_back(std::get<Network>(std::move(network)));
        found.share_on_npu += share;
      }
    }
    return is_settled;
  }

  /// Works back from the outputs. Each node goes to the first part that needs it, so that none runs
  /// twice. False if the CPU reads a network's inner tensor, which is then made an exit.
  bool find_cpu_parts(Split& found) {
    std::vector<Network> waiting = std::exchange(found.networks, {});
    std::vector<Index> network_of_tensor(graph_.tensors.size(), -1);
    Marks is_inner(graph_.tensors.size());
    for (Index i = 0; i < std::ssize(waiting); ++i) {
      for (const std::int32_t node : waiting[i].region.nodes)
        mark(graph_.nodes[node].outputs, is_inner);
      for (const Terminal& output : waiting[i].outputs) network_of_tensor[output.tensor] = i;
    }
    Marks is_ready = tensors_of(graph_.inputs);
    std::vector<std::vector<std::int32_t>> parts(1);
    std::vector<std::vector<TensorId>> wanted;
    // Each tensor comes up twice: to ask for its inputs, and once those are ready.
    std::vector<std::pair<TensorId, bool>> open;
    open.reserve(model_.graph.outputs.size());
    for (const TensorId id : model_.graph.outputs) open.emplace_back(id, false);
    Index most_open = std::ssize(open);
    for (const Node& node : graph_.nodes) most_open += 2 * std::ssize(reads_of(node)) + 2;
    while (!open.empty()) {
      const auto [id, has_inputs] = open.back();
      open.pop_back();
      const Index network = network_of_tensor[id];
      const std::int32_t node = links_.producer[id];
      if (is_ready[id] || node < 0) continue;
      if (network < 0 && is_inner[id]) {
        graph_.outputs.push_back(id);
        return false;
      }
      const auto reads =
          network < 0 ? reads_of(graph_.nodes[node]) : reads_of_network(waiting[network]);
      if (std::ssize(open) > most_open)
        throw std::logic_error("the parts of a package form a cycle");
      if (!has_inputs) {
        open.emplace_back(id, true);
        for (const TensorId read : reads) open.emplace_back(read, false);
      } else if (network < 0) {
        parts.back().push_back(node);
        mark(graph_.nodes[node].outputs, is_ready);
      } else {
        for (const Terminal& output : waiting[network].outputs) is_ready[output.tensor] = true;
        found.networks.push_back(waiting[network]);
        wanted.push_back(reads);
        parts.emplace_back();
      }
    }
    wanted.push_back(model_.graph.outputs);
    name_edges(parts, wanted, found);
    return true;
  }

  static std::vector<TensorId> reads_of_network(const Network& network) {
    std::vector<TensorId> reads = network.beside.inputs;
    for (const Terminal& input : network.inputs) reads.push_back(input.tensor);
    return reads;
  }

  /// What a part makes from weights alone is not passed on: each part makes that for itself.
  void name_edges(const std::vector<std::vector<std::int32_t>>& parts,
                  const std::vector<std::vector<TensorId>>& wanted, Split& found) const {
    Marks is_passed = tensors_of(graph_.inputs);
    for (const Node& node : graph_.nodes) {
      if (any_marked(reads_of(node), is_passed) || node.op.starts_with("Random"))
        mark(node.outputs, is_passed);
    }
    Marks is_read_later(graph_.tensors.size());
    found.cpu_parts.resize(parts.size());
    for (Index part = std::ssize(parts) - 1; part >= 0; --part) {
      mark(wanted[part], is_read_later);
      std::set<TensorId> reads;
      std::set<TensorId> writes;
      for (const std::int32_t node : parts[part]) {
        for (const TensorId id : reads_of(graph_.nodes[node])) reads.insert(id);
        writes.insert(graph_.nodes[node].outputs.begin(), graph_.nodes[node].outputs.end());
      }
      for (const TensorId id : writes) {
        if (id != kNoTensor && is_read_later[id])
          found.cpu_parts[part].outputs.push_back(graph_.tensors[id].name);
      }
      for (const TensorId id : reads) {
        if (writes.contains(id) || !is_passed[id]) continue;
        found.cpu_parts[part].inputs.push_back(graph_.tensors[id].name);
        is_read_later[id] = true;
      }
    }
  }

  const OpenModel& model_;
  Graph graph_;
  Links links_;
  const std::vector<Observation>& samples_;
  std::vector<Refusal> overflows_;
  Precision precision_;
  bool chooses_;
  Marks on_cpu_;
  double total_macs_;
};

}  // namespace

Split split(const OpenModel& model, const std::vector<Observation>& samples, const Bounds& bounds,
            const Options& options) {
  Split found = Splitter(model, samples, bounds, options).run();
  if (!found.networks.empty()) return found;
  std::vector<Refusal>& refusals = found.refusals;
  if (refusals.empty()) refusals = find_regions(model.graph, options.precision).refusals;
  throw InputError(
      "no stretch of convolutions along time in the model is worth running on the NPU" +
      (refusals.empty() ? "" : " ('" + refusals[0].layer + "': " + refusals[0].reason + ")") +
      "; `wavefold explain` says what ends each, and --inputs and --outputs overrule the choice");
}

}  // namespace wavefold
