#include "explain/remedies.h"

#include <cmath>

#include "explain/words.h"
#include "htp/cost_model.h"

namespace wavefold {
namespace {

std::string microseconds(double value) { return words::number(std::llround(value)) + " us"; }

}  // namespace

Remedies::Remedies(const Profile& profile, const std::string& soc)
    : result_(optimize(profile.graph, {.soc = soc, .effort = Effort::Fast})) {
  for (const Site& site : profile.sites) outcomes_[site.layer].before += site.microseconds;
  const Graph& after = *result_.graph;
  const Links links(after);
  const std::vector<double> costs = modelled_costs(after, result_.estimator);
  for (std::int32_t index = 0; index < std::ssize(after.nodes); ++index) {
    outcomes_[NodeView(after, links, index).layer()].after += costs[index];
  }
  for (const RegionReport& region : result_.regions) {
    for (const std::string& layer : region.layers) outcomes_[source_layer(layer)].region = &region;
  }
  for (const Refusal& refusal : result_.refusals) {
    outcomes_[source_layer(refusal.layer)].refusal = &refusal;
  }
}

std::string Remedies::for_layers(const std::vector<std::string>& layers) const {
  Outcome sum;
  Index rewritten = 0;
  bool in_region = false;
  for (const std::string& layer : layers) {
    const auto found = outcomes_.find(layer);
    if (found == outcomes_.end()) continue;
    const Outcome& outcome = found->second;
    if (sum.refusal == nullptr) sum.refusal = outcome.refusal;
    in_region = in_region || outcome.region != nullptr;
    if (outcome.region == nullptr || !outcome.region->rewritten) continue;
    if (sum.region == nullptr) sum.region = outcome.region;
    sum.before += outcome.before;
    sum.after += outcome.after;
    ++rewritten;
  }
  if (sum.region == nullptr) {
    if (sum.refusal != nullptr) return "Cannot rewrite this: " + sum.refusal->reason + ".";
    return in_region ? "Leaves this alone: the cost model knows no faster form for this chip."
                     : "Cannot rewrite this: it is not part of a convolution region.";
  }
  std::string plan;
  for (const std::string& line : sum.region->plan) plan += (plan.empty() ? "" : "; ") + line;
  const Index others = std::ssize(layers) - rewritten;
  return "Rewrites the region (" + plan + "). The cost model gives these layers " +
         microseconds(sum.before) + " before and " + microseconds(sum.after) + " after." +
         (others > 0 ? " It leaves " + words::number(others) + " of them alone." : "");
}

}  // namespace wavefold
