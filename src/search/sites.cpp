#include "search/sites.h"

#include <algorithm>

#include "graph/passes.h"
#include "htp/cost_model.h"
#include "htp/faults.h"
#include "lower/without_where.h"
#include "search/precision.h"

namespace wavefold {
namespace {

// A site is compiled alone, and its gain may shrink inside the model. So a spelling must take under
// these shares of the old time: the first by the compiler, the second by the cost model.
constexpr double kLeastGainOfSite = 0.97;
constexpr double kLeastModelledGainOfSite = 0.7;

/// Cuts sites out of a graph. Each part has only its own tensors, since there may be thousands.
class Cutter {
 public:
  Cutter(const Graph& graph, bool chip_has_where)
      : graph_(graph), links_(graph), has_where_(chip_has_where) {}

  /// A quantized op is compiled as one with the DequantizeLinear and QuantizeLinear around it.
  [[nodiscard]] std::shared_ptr<const Graph> alone(const std::vector<Node>& nodes,
                                                   std::vector<TensorId> outputs) const {
    Graph part{.opset = graph_.opset, .nodes = nodes};
    std::set<TensorId> written;
    for (const Node& node : nodes) written.insert(node.outputs.begin(), node.outputs.end());
    for (const Node& node : nodes) {
      for (const TensorId id : reads_of(node)) {
        const std::int32_t writer = links_.producer[id];
        if (writer >= 0 && is_dequantize(graph_.nodes[writer]) && written.insert(id).second)
          part.nodes.insert(part.nodes.begin(), graph_.nodes[writer]);
      }
    }
    std::erase_if(outputs,
                  [&](TensorId id) { return links_.readers[id].empty() && !links_.is_output[id]; });
    for (TensorId& id : outputs) {
      if (links_.readers[id].size() != 1) continue;
      const Node& reader = graph_.nodes[links_.readers[id][0]];
      if (is_quantize(reader) && reader.inputs[0] == id)
        id = part.nodes.emplace_back(reader).outputs.at(0);
    }
    std::map<TensorId, TensorId> own_ids{{kNoTensor, kNoTensor}};
    const auto renumber = [&](std::vector<TensorId>& ids) {
      for (TensorId& id : ids) {
        const auto [known, is_new] = own_ids.try_emplace(id, part.tensors.size());
        if (is_new) part.tensors.push_back(graph_.tensors[id]);
        id = known->second;
      }
    };
    for (Node& node : part.nodes) {
      renumber(node.inputs);
      renumber(node.outputs);
    }
    renumber(outputs);
    part = cut_out(part, std::vector(part.nodes.size(), true), std::move(outputs));
    if (!has_where_) replace_where(part);
    return std::make_shared<const Graph>(std::move(part));
  }

 private:
  const Graph& graph_;
  Links links_;
  bool has_where_;
};

struct Contender {
  Site site;
  std::shared_ptr<const Graph> given;
  std::shared_ptr<const Graph> respelled;
  double modelled_share;  ///< Of the original's time.
};

bool gains(const Estimate& respelled, const Estimate& given) {
  return beats(respelled, given) && (respelled.ops_off_chip < given.ops_off_chip ||
                                     score_of(respelled) < kLeastGainOfSite * score_of(given));
}

/// Up to `most` of the spellings, the likeliest to gain first.
std::vector<Contender> contenders_of(Spellings& spellings, const Cutter& cutter,
                                     const Compiles& compiles, std::size_t most) {
  std::vector<Contender> contenders;
  for (Site& site : spellings) {
    auto given = cutter.alone(site.originals, site.outputs);
    auto respelled = cutter.alone(site.replacement, site.outputs);
    const auto cost = [&](const Graph& part) {
      return modelled_total(part, compiles.ranks, compiles.precision) + 1;
    };
    const double share = site.merit == Merit::Modelled ? cost(*respelled) / cost(*given) : 1;
    contenders.push_back({std::move(site), std::move(given), std::move(respelled), share});
  }
  std::ranges::stable_sort(contenders, {}, [](const Contender& own) {
    return std::pair(own.site.merit < Merit::Sure, own.modelled_share);
  });
  contenders.resize(std::min(contenders.size(), most));
  return contenders;
}

Site best_by_compiler(std::vector<Contender>& contenders, Compiles& compiles) {
  const auto best = std::ranges::min_element(contenders, {}, [&](const Contender& own) {
    const Estimate estimate = compiles.start(own.respelled).get();
    const Estimate given = compiles.start(own.given).get();
    // Spellings of one place may cover different nodes, so each spelling is compared with its own
    // original.
    const double share =
        has_time(given) ? score_of(estimate) / score_of(given) : score_of(estimate);
    return std::tuple(!has_time(estimate), estimate.ops_off_chip - given.ops_off_chip, share);
  });
  best->site.is_better =
      best->site.merit == Merit::Needed ||
      gains(compiles.start(best->respelled).get(), compiles.start(best->given).get()) ||
      !find_miscomputed(*best->given, compiles.precision).empty();
  return std::move(best->site);
}

Site best_by_merit(std::vector<Contender>& contenders, const Compiles& compiles) {
  Contender& best = contenders.front();
  best.site.is_better = best.site.merit >= Merit::Sure ||
                        best.modelled_share < kLeastModelledGainOfSite ||
                        !find_miscomputed(*best.given, compiles.precision).empty();
  return std::move(best.site);
}

}  // namespace

void rank_spellings(const Graph& graph, std::vector<Spellings>& places, Compiles& compiles,
                    Deadline& deadline, const Options& options) {
  const Cutter cutter(graph, has_where(options, compiles.precision));
  const std::size_t most = budget_for(options.effort, 0).spellings;
  std::vector<std::vector<Contender>> all;
  all.reserve(places.size());
  for (Spellings& spellings : places)
    all.push_back(contenders_of(spellings, cutter, compiles, most));
  // Only a few compiles start ahead of the awaited compile, so that a time limit can stop the rest.
  const auto ahead = static_cast<std::size_t>(options.jobs);
  for (std::size_t place = 0; place < all.size(); ++place) {
    const bool asks_compiler = compiles.has_compiler() && !deadline.cuts_short();
    for (std::size_t next = place; asks_compiler && next < std::min(place + ahead + 1, all.size());
         ++next) {
      for (const Contender& own : all[next]) {
        compiles.start(own.given);
        compiles.start(own.respelled);
      }
    }
    if (asks_compiler)
      announce(options, "Trying replacements for slow ops: " + std::to_string(place + 1) + " of " +
                            std::to_string(all.size()));
    places[place] = {asks_compiler ? best_by_compiler(all[place], compiles)
                                   : best_by_merit(all[place], compiles)};
  }
}

}  // namespace wavefold
