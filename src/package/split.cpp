#include "package/split.h"

#include <algorithm>
#include <set>
#include <utility>

#include "graph/ops.h"
#include "graph/patterns.h"
#include "package/cpu_work.h"
#include "package/roundings.h"
#include "padded/fp16.h"
#include "stream/fp16.h"
#include "timeline/planes.h"
#include "timeline/windows.h"

namespace wavefold {
namespace {

// One NPU call costs a device up to a few milliseconds, which a smaller share of the work does not
// repay.
constexpr double kLeastShare = 0.03;

class Splitter {
 public:
  Splitter(const OpenModel& model, const std::vector<Observation>& samples, const Demand& demand,
           const SplitOptions& how, const Options& options)
      : model_(model),
        graph_(model.graph),
        links_(model.graph),
        samples_(samples),
        demand_(demand),
        magnifiers_(model),
        precision_(options.precision),
        chooses_(how.bounds.inputs.empty() && how.bounds.outputs.empty()),
        why_no_padding_(how.why_no_padding),
        why_barred_(graph_.nodes.size()),
        on_cpu_(graph_.nodes.size()),
        total_macs_(model.work_in(Marks(on_cpu_.size(), true))) {
    bar(nodes_matching(graph_, options.leave_alone), "--leave-alone names it");
    keep_outside(how.bounds.inputs, true);
    keep_outside(how.bounds.outputs, false);
    if (chooses_) {
      bar(magnifiers_.roundings, "it rounds, which is left to float32");
      bar(magnifiers_.ahead_of_sums,
          "it is or leads to a running sum, where fp16's errors would add up");
      if (!how.why_exact_timing.empty()) bar(magnifiers_.ahead_of_roundings, how.why_exact_timing);
    }
    if (why_no_padding_.empty()) prepare_padding();
    for (std::size_t index = 0; index < on_cpu_.size(); ++index) {
      const Node& node = graph_.nodes[index];
      on_cpu_[index] = on_cpu_[index] || !model.why_by_length(node).empty() ||
                       (!is_constant(graph_, node) && any_marked(reads_of(node), model.grows));
    }
  }

  Split run() {
    while (true) {
      Split found;
      std::vector<NpuPart> parts;
      if (!find_networks(parts, found.refusals)) continue;
      add_padded_parts(parts);
      auto order = in_order(model_, std::move(parts));
      if (const auto* inner = std::get_if<TensorId>(&order)) {
        make_available(*inner);
        continue;
      }
      static_cast<Order&>(found) = std::get<Order>(std::move(order));
      describe(found);
      return found;
    }
  }

 private:
  [[nodiscard]] Marks tensors_of(const std::vector<TensorId>& ids) const {
    return wavefold::tensors_of(graph_, ids);
  }

  /// Keeps the nodes off the NPU altogether.
  void bar(const Marks& nodes, const std::string& reason) {
    for (std::size_t index = 0; index < nodes.size(); ++index) {
      if (nodes[index] && why_barred_[index].empty()) why_barred_[index] = reason;
    }
    mark_too(nodes, on_cpu_);
  }

  [[nodiscard]] std::vector<Region> regions() const {
    return find_regions_with_planes(graph_, std::bind_front(&OpenModel::time_axis, &model_),
                                    precision_, on_cpu_)
        .regions;
  }

  /// Finds what can be padded. Each run of layers between two ops that need the whole signal would
  /// take an NPU call of its own, so those layers are left to a padded part.
  void prepare_padding() {
    const auto growth = [&](const Length& size) {
      return static_cast<double>(demand_.most(size)) /
             static_cast<double>(std::max<Index>(std::ranges::max(demand_.in_samples(size)), 1));
    };
    may_be_padded_ = nodes_within_fp16(model_, samples_, growth);
    for (std::size_t index = 0; index < on_cpu_.size(); ++index)
      may_be_padded_[index] = may_be_padded_[index] && !on_cpu_[index];
    finder_.emplace(model_, may_be_padded_, demand_.ranges(), kLeastShare * total_macs_);
    Marks served(on_cpu_.size());
    for (const Region& region : regions()) {
      std::set<std::string> means;
      for (const Step& step : region.steps) {
        if (step.as<ReduceTime>() != nullptr) means.insert(step.layer);
      }
      for (const std::int32_t node : region.nodes)
        served[node] = !means.contains(graph_.nodes[node].layer);
    }
    Cores cores = finder_->cores(served);
    mark_too(cores.inside, on_cpu_);
    beside_core_ = std::move(cores.attached);
  }

  /// Hands the network to a padded part, which saves a call, if the network is attached to a core
  /// (see Cores). A network that raises the sample rate stays in windows, for an early first
  /// output, unless a norm over time rules windows out. Returns whether the network was handed
  /// over.
  bool joins_padded_part(const Network& network) {
    const auto can_pad = [&](std::int32_t index) {
      const Node& node = graph_.nodes[index];
      return finder_->can_pad(index) || model_.is_steady(node) || model_.follows_from_lengths(node);
    };
    const auto is_faster = [&](const Terminal& output) {
      return network.timing.per_hop[output.signal] > network.timing.hop;
    };
    return finder_ &&
           std::ranges::any_of(network.region.nodes,
                               [&](std::int32_t node) -> bool { return beside_core_[node]; }) &&
           (network.has_norm_over_time() || std::ranges::none_of(network.outputs, is_faster)) &&
           std::ranges::all_of(network.region.nodes, can_pad) &&
           move_to_cpu(network.region, [](std::int32_t) { return true; });
  }

  void add_padded_parts(std::vector<NpuPart>& parts) {
    if (!finder_) return;
    std::vector<Group> groups;
    std::ranges::transform(parts, std::back_inserter(groups), nodes_of);
    std::ranges::move(finder_->parts(may_be_padded_, groups), std::back_inserter(parts));
  }

  /// Makes a tensor inside an NPU part available to other parts. A network gets the tensor as
  /// another exit. A padded part gives up the node whose output it cannot crop.
  void make_available(TensorId inner) {
    const std::int32_t node = links_.producer[inner];
    if (on_cpu_[node] || std::ranges::count(graph_.outputs, inner) > 0) {
      if (!finder_ || !may_be_padded_[node]) throw std::logic_error("no part gives a tensor");
      may_be_padded_[node] = false;
    } else {
      graph_.outputs.push_back(inner);
    }
  }

  [[nodiscard]] std::string why_on_cpu(std::int32_t node) const {
    if (!why_barred_[node].empty()) return why_barred_[node];
    if (!finder_) return "it is in no network of convolutions, and " + why_no_padding_;
    if (finder_->can_pad(node)) return "it has too little work to repay another call to the NPU";
    return "the NPU cannot run it exactly at a padded length, or within fp16's range";
  }

  void describe(Split& found) const {
    found.refusals.insert(found.refusals.begin(), overflows_.begin(), overflows_.end());
    for (const NpuPart& part : found.npu_parts) {
      found.share_on_npu += share_of(nodes_of(part));
      found.rounded_after.push_back(chooses_ ? magnifiers_.rounded_after(graph_, outputs_of(part))
                                             : std::vector<TensorId>());
    }
    found.cpu_work =
        work_on_cpu(model_, found.cpu_parts, std::bind_front(&Splitter::why_on_cpu, this));
  }

  void keep_outside(const std::vector<std::string>& names, bool are_inputs) {
    if (names.empty()) return;
    Marks tensors(graph_.tensors.size());
    for (std::size_t id = 0; id < tensors.size(); ++id)
      tensors[id] = std::ranges::count(names, graph_.tensors[id].name) > 0;
    Marks outside = reached(graph_, tensors, are_inputs);
    outside.flip();
    bar(outside, are_inputs ? "it lies ahead of --inputs" : "it lies after --outputs");
  }

  /// Moves the region's nodes that satisfy `is_meant` to the CPU. Returns false if all of them were
  /// on the CPU already.
  bool move_to_cpu(const Region& region, const std::function<bool(std::int32_t)>& is_meant) {
    bool moved = false;
    for (const std::int32_t node : region.nodes) {
      if (!on_cpu_[node] && is_meant(node)) on_cpu_[node] = moved = true;
    }
    return moved;
  }

  /// Moves to the CPU each step that needs the whole signal, and each Exp or similar op near the
  /// model's end, whose range fp16 may not hold.
  bool move_awkward_steps(const Region& region) {
    const auto varies = [&](const Port& entry) { return model_.varies(entry.tensor); };
    const auto is_open = [&](TensorId id) { return !model_.lengths.open_axes(id).empty(); };
    // A convolution absorbs the Concat ahead of it as its past samples, but only the Concat has to
    // move to the CPU.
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
      // A strided step with no `slack` pads by the length, so the fallback would have to run every
      // length that has another remainder modulo the hop.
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

  /// Moves to the CPU the nodes that write or read a value which fp16 cannot hold.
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

  /// Moves to the CPU each node that reads a value derived from the shape of one of the region's
  /// own tensors, such as noise of that length. The region would otherwise depend on itself.
  bool move_feedback(const Region& region, const std::vector<Region>& regions) {
    Marks is_own(graph_.tensors.size());
    for (const std::int32_t node : region.nodes) mark(graph_.nodes[node].outputs, is_own);
    Marks is_later = is_own;
    const auto reads_later = [&](std::int32_t node) {
      return any_marked(reads_of(graph_.nodes[node]), is_later);
    };
    // Another region runs as a whole, so if any of its nodes depends on this region, all of them
    // do.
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

  /// Moves the ops ahead of the first convolution and after the last to the CPU, at each end where
  /// the CPU runs anyway. These ops have little work, and often have several tensors at the
  /// region's boundary.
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

  [[nodiscard]] double share_of(const Group& group) const {
    Marks nodes(on_cpu_.size());
    for (const std::int32_t node : group) nodes[node] = true;
    return model_.work_in(nodes) / std::max(total_macs_, 1.0);
  }

  /// Moves everything but the heavy regions to the CPU. Heavy regions that only the end of a light
  /// region had separated may then merge.
  bool move_light_work(const std::vector<Region>& regions) {
    Marks light(on_cpu_.size(), true);
    for (const Region& region : regions) {
      if (share_of(region.nodes) < kLeastShare) continue;
      for (const std::int32_t node : region.nodes) light[node] = on_cpu_[node];
    }
    return std::exchange(on_cpu_, light) != light;
  }

  /// Adds the networks to `parts`. Returns false if nodes were moved to the CPU, so that the
  /// regions must be found again.
  bool find_networks(std::vector<NpuPart>& parts, std::vector<Refusal>& refusals) {
    const std::vector<Region> found = regions();
    if (chooses_ && move_light_work(found)) return false;
    const Marks beside = may_lie_beside();
    bool is_settled = true;
    for (const Region& region : found) {
      if (move_awkward_steps(region) || move_overflows(region) || move_feedback(region, found) ||
          (chooses_ && move_ends(region))) {
        is_settled = false;
      }
      if (!is_settled) continue;
      auto network = network_of(model_, graph_, region, beside);
      if (auto* reason = std::get_if<std::string>(&network)) {
        refusals.push_back({region.steps.at(0).layer, std::move(*reason)});
      } else {
        is_settled = !joins_padded_part(std::get<Network>(network));
        parts.emplace_back(std::get<Network>(std::move(network)));
      }
    }
    return is_settled;
  }

  const OpenModel& model_;
  Graph graph_;
  Links links_;
  const std::vector<Observation>& samples_;
  const Demand& demand_;
  Magnifiers magnifiers_;
  std::vector<Refusal> overflows_;
  Precision precision_;
  bool chooses_;
  std::string why_no_padding_;
  std::vector<std::string> why_barred_;
  Marks on_cpu_;  // The nodes that run on the CPU, unless a padded part takes them.
  Marks may_be_padded_;
  std::optional<PartFinder> finder_;
  Marks beside_core_;
  double total_macs_;
};

}  // namespace

Split split(const OpenModel& model, const std::vector<Observation>& samples, const Demand& demand,
            const SplitOptions& how, const Options& options) {
  Split found = Splitter(model, samples, demand, how, options).run();
  if (!found.npu_parts.empty()) return found;
  std::vector<Refusal>& refusals = found.refusals;
  if (refusals.empty()) refusals = find_regions(model.graph, options.precision).refusals;
  if (refusals.empty() && !found.cpu_work.empty())
    refusals.push_back({found.cpu_work[0].layer, found.cpu_work[0].reason});
  throw InputError(
      "no part of the model can run on the NPU and is worth running there" +
      (refusals.empty() ? "" : " ('" + refusals[0].layer + "': " + refusals[0].reason + ")") +
      "; `wavefold explain` says more, and --inputs and --outputs overrule the choice");
}

}  // namespace wavefold
