#include "explain/remedies.h"

#include <algorithm>
#include <cmath>

#include "explain/words.h"
#include "graph/print.h"
#include "htp/cost_model.h"

namespace wavefold {
namespace {

std::string microseconds(double value) { return words::number(std::llround(value)) + " us"; }

/// A plan has a line per stage, which starts like "32 channels x 16384 samples". Returns the line
/// that best matches a layer's output `dims`, or else the first line.
std::string plan_for(const RegionReport& region, const std::optional<Dims>& dims) {
  if (region.plan.empty()) return "a new layout";
  const auto likeness = [&](const std::string& line) {
    if (!dims) return 0;
    const std::string length = " x " + std::to_string((*dims)[1] * (*dims)[2]) + " ";
    return (line.find(length) != std::string::npos ? 2 : 0) +
           (line.starts_with(std::to_string((*dims)[3]) + " ") ? 1 : 0);
  };
  return *std::ranges::max_element(region.plan, {}, likeness);
}

}  // namespace

Remedies::Remedies(const Profile& profile, const Options& options)
    : result_(optimize(profile.graph, options)) {
  for (const RunningNode& site : profile.sites) {
    Outcome& outcome = outcomes_[site.layer];
    outcome.before += site.microseconds;
    outcome.is_ours = outcome.is_ours || site.node.is_rewritten();
    if (!outcome.dims) outcome.dims = site.node.channel_last_dims();
  }
  const Graph& after = *result_.graph;
  const Links links(after);
  const std::vector<double> costs = modelled_costs(after, result_.estimator);
  for (std::int32_t index = 0; index < std::ssize(after.nodes); ++index) {
    outcomes_[NodeView(after, links, index).layer()].after += costs[index];
  }
  for (const RegionReport& region : result_.regions) {
    for (const std::string& layer : region.layers) outcomes_[source_layer(layer)].region = &region;
  }
  for (const Respelling& own : result_.respelled)
    outcomes_[source_layer(own.layer)].respelling = &own;
  for (const Refusal& refusal : result_.refusals) {
    outcomes_[source_layer(refusal.layer)].refusal = &refusal;
  }
}

std::string Remedies::for_layers(const std::vector<std::string>& layers) const {
  Outcome sum;
  const Respelling* respelling = nullptr;
  Index rewritten = 0;
  bool in_region = false;
  bool all_are_ours = true;
  for (const std::string& layer : layers) {
    const auto found = outcomes_.find(layer);
    if (found == outcomes_.end()) continue;
    const Outcome& outcome = found->second;
    if (sum.refusal == nullptr) sum.refusal = outcome.refusal;
    if (respelling == nullptr) respelling = outcome.respelling;
    all_are_ours = all_are_ours && outcome.is_ours;
    in_region = in_region || outcome.region != nullptr;
    if (outcome.region == nullptr || !outcome.region->rewritten) continue;
    if (sum.region == nullptr) sum = {.dims = outcome.dims, .region = outcome.region};
    sum.before += outcome.before;
    sum.after += outcome.after;
    ++rewritten;
  }
  if (sum.region == nullptr) {
    if (respelling != nullptr)
      return "Respells '" + short_name(respelling->layer) + "': " + respelling->what + ".";
    if (all_are_ours && outcomes_.contains(layers.front()))
      return "Wrote these layers itself. On the original model, a higher --effort may do better.";
    if (sum.refusal != nullptr) return "Cannot rewrite this: " + sum.refusal->reason + ".";
    return in_region ? "Leaves this alone: the cost model knows no faster form for this chip."
                     : "Cannot rewrite this: it is not part of a convolution region.";
  }
  const Index others = std::ssize(layers) - rewritten;
  return "Rewrites the region (" + plan_for(*sum.region, sum.dims) +
         "). The cost model gives these layers " + microseconds(sum.before) + " before and " +
         microseconds(sum.after) + " after." +
         (others > 0 ? " It leaves " + words::number(others) + " of them alone." : "");
}

}  // namespace wavefold
