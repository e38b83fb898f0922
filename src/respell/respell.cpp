#include "respell/respell.h"

#include <algorithm>

#include "graph/patterns.h"
#include "htp/faults.h"
#include "respell/idle.h"
#include "respell/range.h"
#include "respell/table.h"

namespace wavefold {
namespace {

void add_spellings(Speller& speller, const Row& row, const Group& group, Spellings& spellings) {
  for (Index variant = 0; variant < row.variants; ++variant) {
    Site site{
        .what = std::string(row.what), .merit = row.merit, .joins_regions = row.joins_regions};
    speller.begin(group, variant);
    try {
      if (row.write(speller) && speller.finish(site)) spellings.push_back(std::move(site));
    } catch (const std::logic_error&) {
      // A Graph that a caller built may have inconsistent shapes, which nothing has checked.
      return;
    }
  }
}

std::vector<Spellings> places_for(Speller& speller, std::span<const Row> rows) {
  std::vector<Spellings> places;
  for (std::int32_t index = 0; index < std::ssize(speller.source.nodes); ++index) {
    const Node& node = speller.source.nodes[index];
    Spellings spellings;
    for (const Row& row : rows) {
      if (row.takes(node.op) && speller.may_change(node) && speller.is_read(node))
        add_spellings(speller, row, {index}, spellings);
    }
    places.push_back(std::move(spellings));
  }
  for (const Row& row : rows) {
    if (row.find_groups == nullptr) continue;
    for (const Group& group : row.find_groups(speller))
      add_spellings(speller, row, group, places.emplace_back());
  }
  std::erase_if(places, [](const Spellings& spellings) { return spellings.empty(); });
  return places;
}

/// Applies respellings in rounds. Each round reads the graph that the previous round produced.
class Rounds {
 public:
  Rounds(const Graph& given, const std::vector<std::string>& leave_alone, Precision precision)
      : given_(given), precision_(precision), result_{given} {
    const std::vector<bool> matches = nodes_matching(given, leave_alone);
    for (std::size_t node = 0; node < matches.size(); ++node) {
      if (matches[node]) left_alone_.insert(given.nodes[node].layer);
    }
    adopt(idle_nodes(given, matches));
  }

  void run(const std::function<std::vector<Spellings>(Speller&)>& find, const Choose& choose) {
    Graph scratch = result_.graph;
    Speller speller(scratch, result_.graph, left_alone_, precision_);
    std::vector<Spellings> places = find(speller);
    if (places.empty()) return;
    result_.graph.tensors = std::move(scratch.tensors);
    choose(result_.graph, places);
    std::vector<Site> sites;
    for (Spellings& spellings : places) {
      if (spellings[0].is_better || spellings[0].joins_regions)
        sites.push_back(std::move(spellings[0]));
    }
    adopt_harmless(sites);
  }

  void run(std::span<const Row> rows, const Choose& choose) {
    run([&](Speller& speller) { return places_for(speller, rows); }, choose);
  }

  Respelled result() && { return std::move(result_); }

 private:
  [[nodiscard]] Graph graph_with(const std::vector<Site>& sites, bool only_better) const {
    std::vector<bool> chosen;
    chosen.reserve(sites.size());
    for (const Site& site : sites) chosen.push_back(site.is_better || !only_better);
    Graph empty = result_.graph;
    empty.nodes.clear();
    return with_sites(given_, sites, chosen, std::move(empty));
  }

  void adopt(const std::vector<Site>& sites) {
    if (sites.empty()) return;
    result_.sites.insert(result_.sites.end(), sites.begin(), sites.end());
    result_.graph = graph_with(result_.sites, false);
  }

  /// Adopts only sites that trigger no new compiler fault. A replacement can trigger one in a
  /// neighbouring op, by changing where a tensor starts within a tile.
  void adopt_harmless(std::span<Site> sites) {
    const auto faults_with = [&](std::span<const Site> more) {
      std::vector<Site> all = result_.sites;
      all.insert(all.end(), more.begin(), more.end());
      const Graph graph = graph_with(all, true);
      std::set<std::pair<const Fault*, std::string>> faults;
      for (const auto& [fault, node] : find_miscomputed(graph, precision_))
        faults.emplace(fault, graph.nodes[node].name);
      return faults;
    };
    if (sites.empty() || std::ranges::includes(faults_with({}), faults_with(sites))) {
      adopt({sites.begin(), sites.end()});
    } else if (sites.size() > 1) {
      adopt_harmless(sites.first(sites.size() / 2));
      adopt_harmless(sites.subspan(sites.size() / 2));
    } else if (sites[0].joins_regions) {
      sites[0].is_better = false;
      adopt({sites[0]});
    }
  }

  const Graph& given_;
  Precision precision_;
  Respelled result_;
  std::set<std::string> left_alone_;
};

}  // namespace

void choose_by_merit(const Graph& /*graph*/, std::vector<Spellings>& places) {
  for (Spellings& spellings : places) spellings[0].is_better = spellings[0].merit >= Merit::Sure;
}

Respelled respell(const Graph& graph, const Options& options, Precision precision,
                  const Choose& choose, Ranges ranges) {
  Rounds rounds(graph, options.leave_alone, precision);
  rounds.run(rows_for_stored_types(), choose);
  if (graph.opset < kOldestOpset) return std::move(rounds).result();
  if (!ranges.empty())
    rounds.run([&](Speller& speller) { return rescalings(speller, ranges); }, choose_by_merit);
  rounds.run(rows_for_ops(), choose);
  rounds.run(rows_for_chains(), choose);
  Respelled result = std::move(rounds).result();
  result.ranges = std::move(ranges);
  return result;
}

Graph respelled_for_any_length(const Graph& graph, Precision precision) {
  Rounds rounds(graph, {}, precision);
  rounds.run(rows_for_stored_types(), choose_by_merit);
  return std::move(rounds).result().graph;
}

}  // namespace wavefold
