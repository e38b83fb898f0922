// A graph with everything that is known about each node's work.
#pragma once

#include "explain/nodes.h"
#include "explain/report.h"

namespace wavefold {

/// A node that runs.
struct RunningNode {
  NodeView node;
  const NodeTiling* tiling;
  std::string layer;
  double microseconds = 0;  ///< By the cost model.
  double weight = 0;        ///< Its share of the graph's work, by the cost model and the schematic.
  std::int32_t stage = -1;
};

class Profile {
 public:
  Profile(const Graph& graph, const Target& estimator, std::span<const Schematic> schematics);
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  [[nodiscard]] NodeView node(std::int32_t index) const { return {graph, links, index}; }
  [[nodiscard]] double cost_share(const RunningNode& site) const;
  /// The mean of the traffic's share of all ops and its share of all bytes written.
  [[nodiscard]] double activity(const Traffic& traffic) const;

  const Graph& graph;
  Target estimator;
  Links links;
  Tiling tiling;
  std::vector<RunningNode> sites;
  std::vector<StageReport> stages;
  double microseconds = 0;

 private:
  void find_stages();
};

/// `part / whole`, or 0 if `whole` is 0.
template <typename T>
double share(T part, T whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

/// Describes the node's layout, such as "25 strips of 8".
std::string layout_in_words(const RunningNode& site);

}  // namespace wavefold
