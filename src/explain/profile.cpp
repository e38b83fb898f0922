#include "explain/profile.h"

#include <algorithm>

#include "explain/words.h"
#include "htp/cost_model.h"

namespace wavefold {

Profile::Profile(const Graph& graph, const Target& estimator, std::span<const Schematic> schematics)
    : graph(graph),
      estimator(estimator),
      links(graph),
      tiling(schematics.empty() ? expected_tiling(graph) : trace_tiling(graph, schematics)) {
  const std::vector<double> costs = modelled_costs(graph, estimator);
  for (std::int32_t index = 0; index < std::ssize(graph.nodes); ++index) {
    const NodeTiling& own = tiling.nodes[index];
    const bool idle = own.traffic.ops == 0 && own.traffic.dram_bytes == 0;
    if (idle && node(index).is_constant()) continue;
    sites.push_back({.node = node(index),
                     .tiling = &own,
                     .layer = node(index).layer(),
                     .microseconds = costs[index]});
    microseconds += costs[index];
  }
  for (RunningNode& site : sites) {
    // The weight uses both sources, since the cost model cannot see what the compiler did, and the
    // schematic has no times.
    const double modelled = cost_share(site);
    site.weight = tiling.compiled ? (modelled + activity(site.tiling->traffic)) / 2 : modelled;
  }
  find_stages();
}

double Profile::cost_share(const RunningNode& site) const {
  return share(site.microseconds, microseconds);
}

double Profile::activity(const Traffic& traffic) const {
  return (share(traffic.ops, tiling.total.ops) +
          share(traffic.written_bytes, tiling.total.written_bytes)) /
         2;
}

void Profile::find_stages() {
  // In a rewritten graph, phases and padding hide the signal's length.
  if (std::ranges::any_of(sites, [](const RunningNode& site) { return site.node.is_rewritten(); }))
    return;
  std::map<Index, std::int32_t> by_length;
  std::vector<Index> most_macs;
  for (const RunningNode& site : sites) {
    const std::optional<Dims> dims = site.node.channel_last_dims();
    if (!dims || !site.node.is_conv()) continue;
    const Index length = (*dims)[1] * (*dims)[2];
    const auto [found, added] = by_length.try_emplace(length, stages.size());
    if (added) stages.push_back({.length = length});
    most_macs.resize(stages.size());
    if (const Index macs = site.node.useful_macs(); macs > most_macs[found->second]) {
      most_macs[found->second] = macs;
      stages[found->second].channels = (*dims)[3];
    }
  }
  for (RunningNode& site : sites) {
    const std::optional<Dims> dims = site.node.channel_last_dims();
    const auto found = dims ? by_length.find((*dims)[1] * (*dims)[2]) : by_length.end();
    if (found == by_length.end()) continue;
    site.stage = found->second;
    stages[site.stage].traffic += site.tiling->traffic;
    stages[site.stage].cost_share += cost_share(site);
  }
}

std::string layout_in_words(const RunningNode& site) {
  const NodeTiling& tiling = *site.tiling;
  if (tiling.form() == Form::None) return "";
  const Pieces& main = tiling.pieces.front();
  const auto [batch, height, width, channels] = tiling.whole;
  const auto rows = [](Index count, Index length) {
    return words::counted(count, "row") + " of " + words::number(length);
  };
  switch (tiling.form()) {
    case Form::HeightOne:
      return rows(1, height * width);
    case Form::Strips:
      return words::counted(ceil_div(height, std::max<Index>(main.dims[1], 1)), "strip") + " of " +
             words::number(main.dims[1]) + (width > 1 ? " x " + words::number(width) : "");
    case Form::Folded:
      return rows(main.dims[1], ceil_div(width, std::max<Index>(main.dims[1], 1))) +
             (site.node.kernel() > 1 ? " with halos" : "");
    case Form::Rows:
      return rows(height, width);
    default:
      if (!tiling.computes) return "moves data";
      return main.tile_width == 0 ? "not in tiles" : rows(height, width);
  }
}

}  // namespace wavefold
