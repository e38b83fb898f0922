#include "explain/findings.h"

#include <algorithm>
#include <set>

#include "explain/causes.h"
#include "explain/remedies.h"
#include "explain/words.h"
#include "graph/idioms.h"
#include "graph/quantization.h"
#include "htp/faults.h"
#include "htp/habits.h"

namespace wavefold {
namespace {

constexpr std::size_t kMostFindings = 6;
constexpr double kLeastWeight = 0.02;
constexpr double kSpillWaste = 0.2;
constexpr double kEdgeWaste = 0.4;

using Sites = std::vector<const RunningNode*>;

std::vector<std::string> layers_of(const Sites& sites) {
  std::vector<std::string> layers;
  std::set<std::string_view> seen;
  for (const RunningNode* site : sites) {
    if (seen.insert(site->layer).second) layers.push_back(site->layer);
  }
  return layers;
}

/// ", mostly in the 32-channel stage", if one of several stages holds most of the weight.
std::string where(const Profile& profile, const Sites& sites) {
  std::vector<double> weights(profile.stages.size());
  double total = 0;
  for (const RunningNode* site : sites) {
    if (site->stage >= 0) weights[site->stage] += site->weight;
    total += site->weight;
  }
  const auto heaviest = std::ranges::max_element(weights);
  if (weights.size() < 2 || *heaviest <= total / 2) return "";
  const auto position = static_cast<std::int32_t>(heaviest - weights.begin());
  const StageReport& stage = profile.stages[position];
  const bool only = std::ranges::count(sites, position, &RunningNode::stage) == std::ssize(sites);
  const bool by_channels =
      std::ranges::count(profile.stages, stage.channels, &StageReport::channels) == 1;
  return std::string(only ? ", in" : ", mostly in") +
         (by_channels ? " the " + words::number(stage.channels) + "-channel stage"
                      : " the stage of " + words::counted(stage.length, "sample"));
}

std::string shares_of(const Profile& profile, const Traffic& traffic) {
  const Traffic& total = profile.tiling.total;
  return words::counted(traffic.ops, "op") + " (" + words::percent(share(traffic.ops, total.ops)) +
         " of all) and " + words::percent(share(traffic.dram_bytes, total.dram_bytes)) +
         " of the DRAM traffic";
}

std::string evidence_of(const Profile& profile, const Sites& sites) {
  std::vector<Pieces> pieces;
  Traffic traffic;
  Index count = 0;
  double cost = 0;
  for (const RunningNode* site : sites) {
    pieces.insert(pieces.end(), site->tiling->pieces.begin(), site->tiling->pieces.end());
    traffic += site->tiling->traffic;
    cost += profile.cost_share(*site);
  }
  for (const Pieces& group : pieces) count += group.count;
  const RunningNode& heaviest = *sites.front();
  const Pieces& main = heaviest.tiling->pieces.front();
  const std::optional<double> fill = heaviest.tiling->computes ? tile_fill(pieces) : std::nullopt;
  const std::string tiles = fill ? ", in tiles that are " + words::percent(*fill) + " full" : "";
  const std::string modelled = words::percent(cost) + " of the modelled cost.";
  if (!profile.tiling.compiled) {
    return "Expected from the shapes, not compiled: " + words::counted(count, "piece") +
           " or more" + tiles + "; the heaviest layer as " + layout_in_words(heaviest) + ". " +
           "That is " + modelled;
  }
  return words::counted(count, "piece") + tiles + ". The heaviest layer" +
         (fill ? ", " + layout_in_words(heaviest) + "," : "") + " runs as " +
         words::counted(main.count, "piece") + " of " + words::piece_shape(main.dims) + " on " +
         main.kernel + ". With the data movement around them: " + shares_of(profile, traffic) +
         "; " + modelled;
}

std::optional<Finding> layer_finding(const Profile& profile, const Cause& cause) {
  Sites sites;
  double weight = cause.spoils_results ? 2 : 0;
  for (const RunningNode& site : profile.sites) {
    if (!cause.shows_in(site)) continue;
    sites.push_back(&site);
    weight += site.weight * cause.waste;
  }
  if (sites.empty()) return std::nullopt;
  std::ranges::stable_sort(sites, std::greater<>(), &RunningNode::weight);
  return Finding{.kind = std::string(cause.kind),
                 .title = std::string(cause.title) + where(profile, sites),
                 .layers = layers_of(sites),
                 .evidence = evidence_of(profile, sites),
                 .cause = std::string(cause.sentence),
                 .weight = weight};
}

std::optional<Finding> spill_finding(const Profile& profile) {
  const Traffic& total = profile.tiling.total;
  const auto spilled = [](const RunningNode* site) { return site->tiling->traffic.spill_bytes; };
  Sites sites;
  for (const RunningNode& site : profile.sites) {
    if (spilled(&site) > total.spill_bytes / 100) sites.push_back(&site);
  }
  const Index vtcm_bytes = Index{profile.estimator.vtcm_mb} * 1024 * 1024;
  if (sites.empty() || total.spill_bytes < vtcm_bytes / 4) return std::nullopt;
  std::ranges::stable_sort(sites, std::greater<>(), spilled);
  return Finding{.kind = "spills",
                 .title = "Activations spill to DRAM" + where(profile, sites),
                 .layers = layers_of(sites),
                 .evidence = words::bytes(total.spill_bytes) + " of the " +
                             words::bytes(total.dram_bytes) +
                             " of DRAM traffic is activations that leave the chip and come back.",
                 .cause = "The live tensors, with their tiles' padding, outgrow the " +
                          words::number(profile.estimator.vtcm_mb) +
                          " MB of on-chip memory; from there on, time grows faster than length.",
                 .weight = kSpillWaste * share(total.spill_bytes, total.dram_bytes)};
}

std::optional<Finding> edge_finding(const Profile& profile) {
  Finding finding{.kind = "graph_edges",
                  .title = "Inputs and outputs change layout",
                  .cause =
                      "The chip works channel-last, so each channel-first input and output is "
                      "transposed on its way in or out.",
                  .remedy =
                      "Keeps the model's inputs and outputs as they are. With --channels-last it "
                      "changes them to the chip's layout, if you can feed that."};
  Traffic traffic;
  for (const auto& [name, edge] : {std::pair(kInputsLine, &profile.tiling.inputs),
                                   std::pair(kOutputsLine, &profile.tiling.outputs)}) {
    const auto transposes = [](const Pieces& group) { return group.kernel.starts_with("Transp"); };
    if (std::ranges::none_of(edge->pieces, transposes)) continue;
    finding.layers.emplace_back(name);
    traffic += edge->traffic;
  }
  if (finding.layers.empty()) return std::nullopt;
  finding.evidence = "Loading, converting and transposing them takes " +
                     shares_of(profile, traffic) + ", and writes " +
                     words::bytes(traffic.written_bytes) + " with the padding.";
  finding.weight = kEdgeWaste * profile.activity(traffic);
  return finding;
}

std::optional<Finding> cpu_finding(const std::vector<CpuOp>& cpu_ops) {
  if (cpu_ops.empty()) return std::nullopt;
  std::vector<std::string> layers;
  std::set<std::string> ops;
  for (const CpuOp& op : cpu_ops) {
    layers.push_back(op.layer);
    ops.insert(op.op);
  }
  return Finding{.kind = "cpu",
                 .title = "Ops that would run on the CPU",
                 .layers = layers,
                 .evidence = "The runtime keeps " + words::counted(std::ssize(cpu_ops), "op") +
                             " off the HTP: " + words::listed({ops.begin(), ops.end()}) + ".",
                 .cause =
                     "Each one splits the graph, so tensors cross to the CPU and back, and the "
                     "estimate leaves out its time.",
                 .weight = 1};
}

/// Findings for ops that the compiler estimates far above their work. The schematic does not show
/// that cost, so these findings rank high however small the ops are.
std::vector<Finding> cliff_findings(const Profile& profile) {
  Finding idle{.kind = "does_nothing",
               .title = "Ops that do nothing, but are not free",
               .cause =
                   "The compiler runs a Pad of size zero, or a Where that always picks one side, "
                   "like any other. Such a Pad can cost more than the convs around it.",
               .remedy = "Removes them.",
               .weight = 0.9};
  Finding averages{
      .kind = "edge_average",
      .title = "An AveragePool leaves its padding out of the count",
      .cause =
          "The compiler estimates such a pool at up to thousands of times one that "
          "counts its padding.",
      .remedy = "In a float32 model, writes it as a convolution and a factor for each sample.",
      .weight = 0.9};
  Finding maxima{
      .kind = "long_max_pool",
      .title = "A max pool over a whole row of more than 256 samples",
      .cause = "The compiler estimates such a pool at up to thousands of times a ReduceMax.",
      .remedy = "Writes it as a ReduceMax.",
      .weight = 0.95};
  for (std::int32_t index = 0; index < std::ssize(profile.graph.nodes); ++index) {
    const Node& node = profile.graph.nodes[index];
    if (long_max_pool_microseconds(profile.graph, node) > 0)
      maxima.layers.push_back(profile.node(index).layer());
    if (passed_on(profile.graph, node) != kNoTensor)
      idle.layers.push_back(profile.node(index).layer());
    if (is_padded_average(profile.graph, node) &&
        attribute<Index>(node, "count_include_pad", 0) == 0)
      averages.layers.push_back(profile.node(index).layer());
  }
  std::vector findings{idle, averages, maxima};
  std::erase_if(findings, [](const Finding& finding) { return finding.layers.empty(); });
  for (Finding& finding : findings)
    finding.evidence =
        words::counted(std::ssize(finding.layers), "op") + ", found in the graph itself.";
  return findings;
}

/// One finding for each known fault of the compiler that may corrupt the results. `wrong_fold` is
/// read from the schematic instead.
std::vector<Finding> fault_findings(const Profile& profile) {
  Graph annotated = profile.graph;
  annotate_quantization(annotated);
  std::map<std::string_view, Finding> by_kind;
  for (const auto& [fault, node] : find_miscomputed(annotated, Precision::Float16)) {
    if (fault->kind == "halo_beyond_own_row") continue;
    Finding& finding = by_kind[fault->kind];
    finding.kind = fault->kind;
    finding.title = "WRONG RESULTS are possible: a known fault of the compiler";
    finding.layers.push_back(profile.node(node).layer());
    finding.evidence = "From the graph alone. `optimize` runs the emulator, which settles it.";
    finding.cause = "The compiler (QAIRT 2.51) " + std::string(fault->what) + ".";
    finding.weight = 2;
  }
  std::vector<Finding> findings;
  findings.reserve(by_kind.size());
  for (auto& [kind, finding] : by_kind) findings.push_back(std::move(finding));
  return findings;
}

}  // namespace

std::vector<Finding> findings_of(const Profile& profile, const Options& options,
                                 const std::vector<CpuOp>& cpu_ops) {
  std::vector<Finding> findings;
  const auto add = [&](std::optional<Finding> finding) {
    if (finding && finding->weight >= kLeastWeight) findings.push_back(std::move(*finding));
  };
  add(cpu_finding(cpu_ops));
  for (const Cause& cause : layer_causes()) add(layer_finding(profile, cause));
  for (Finding& finding : fault_findings(profile)) add(std::move(finding));
  for (Finding& finding : cliff_findings(profile)) add(std::move(finding));
  add(spill_finding(profile));
  add(edge_finding(profile));
  std::ranges::stable_sort(findings, std::greater<>(), &Finding::weight);
  findings.resize(std::min(findings.size(), kMostFindings));
  if (findings.empty()) return findings;
  const Remedies remedies(profile, options);
  for (Finding& finding : findings) {
    if (finding.remedy.empty()) finding.remedy = remedies.for_layers(finding.layers);
  }
  return findings;
}

}  // namespace wavefold
