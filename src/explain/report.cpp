#include "explain/report.h"

#include <algorithm>
#include <unordered_map>

#include "explain/findings.h"
#include "graph/validate.h"

namespace wavefold {
namespace {

/// Sums the groups of one kernel and shape, and puts those with the most elements first.
std::vector<Pieces> merged(const std::vector<Pieces>& groups) {
  std::vector<Pieces> sums;
  for (const Pieces& group : groups) {
    const auto same = std::ranges::find_if(sums, [&](const Pieces& sum) {
      return sum.dims == group.dims && sum.kernel == group.kernel;
    });
    if (same == sums.end()) {
      sums.push_back(group);
    } else {
      same->count += group.count;
    }
  }
  std::ranges::stable_sort(sums, std::greater<>(), &Pieces::elements);
  return sums;
}

/// A layer is several nodes when it is quantized, rewritten or a PyTorch module.
LayerReport layer_report(const Profile& profile, const std::vector<const RunningNode*>& sites) {
  const RunningNode& main = **std::ranges::max_element(sites, {}, [](const RunningNode* site) {
    const NodeView& node = site->node;
    return std::tuple(node.is_conv(), site->tiling->computes, node.is_elementwise(), site->weight);
  });
  LayerReport layer{.name = main.layer,
                    .op = main.node.node().op,
                    .form = main.tiling->form(),
                    .layout = layout_in_words(main)};
  if (const Shape* shape = main.node.output_shape()) layer.shape = *shape;
  for (const RunningNode* site : sites) {
    const NodeTiling& tiling = *site->tiling;
    layer.macs += site->node.useful_macs();
    layer.traffic += tiling.traffic;
    layer.cost_share += profile.cost_share(*site);
    if (tiling.computes != main.tiling->computes) continue;
    layer.pieces.insert(layer.pieces.end(), tiling.pieces.begin(), tiling.pieces.end());
  }
  layer.pieces = merged(layer.pieces);
  if (main.tiling->computes) layer.tile_fill = tile_fill(layer.pieces);
  if (main.tiling->fused_into >= 0)
    layer.fused_into = profile.node(main.tiling->fused_into).layer();
  return layer;
}

std::vector<LayerReport> layer_reports(const Profile& profile) {
  std::vector<std::vector<const RunningNode*>> groups;
  std::unordered_map<std::string_view, std::size_t> positions;
  for (const RunningNode& site : profile.sites) {
    const auto [found, added] = positions.try_emplace(site.layer, groups.size());
    if (added) groups.emplace_back();
    groups[found->second].push_back(&site);
  }
  std::vector<LayerReport> layers;
  const auto add_line = [&](std::string_view name, const NodeTiling& tiling) {
    if (tiling.traffic.ops == 0 && tiling.traffic.dram_bytes == 0) return;
    layers.push_back({.name = std::string(name), .traffic = tiling.traffic});
  };
  add_line(kInputsLine, profile.tiling.inputs);
  for (const auto& sites : groups) layers.push_back(layer_report(profile, sites));
  add_line(kOutputsLine, profile.tiling.outputs);
  add_line("(unattributed)", profile.tiling.unattributed);
  return layers;
}

}  // namespace

Report explain(const Graph& graph, const std::string& soc, std::span<const Schematic> schematics,
               std::vector<CpuOp> cpu_ops, const std::vector<std::string>& leave_alone) {
  validate(graph);
  const Profile profile(graph, estimator_for(find_chip(soc)), schematics);
  for (CpuOp& op : cpu_ops) {
    const std::int32_t index = traced_node(op.layer, graph);
    if (index < 0) continue;
    const Node& node = graph.nodes[index];
    op = {source_layer(node.layer), node.op, op.reason};
  }
  Report report{.compiled = profile.tiling.compiled,
                .modelled_microseconds = profile.microseconds,
                .traffic = profile.tiling.total,
                .findings = findings_of(profile, {.soc = soc, .leave_alone = leave_alone}, cpu_ops),
                .stages = profile.stages,
                .layers = layer_reports(profile),
                .cpu_ops = std::move(cpu_ops)};
  for (const LayerReport& layer : report.layers) report.macs += layer.macs;
  return report;
}

}  // namespace wavefold
