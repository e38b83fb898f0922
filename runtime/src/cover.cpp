#include "cover.h"

#include <algorithm>
#include <limits>

namespace wavefold::runtime {
namespace {

// A tie-breaker: among covers of equal cost, the cover with the fewest calls wins.
constexpr double kCostOfACall = 1e-6;
// The search is optimal for windows of up to 512 hops. With longer windows, the cover of a signal
// of more than kLongestSearch hops may cost up to one window too many.
constexpr Index kLongestSearch = Index{1} << 18;

double rate_of(const Candidate& candidate) {
  return (candidate.cost + kCostOfACall) / static_cast<double>(candidate.hops);
}

/// A window cannot start after its `latest` hop, so it moves back and overlaps finished hops.
Index place_of(const Candidate& candidate, Index done) { return std::min(done, candidate.latest); }

/// For each count of hops done, the candidate to run next.
std::vector<std::size_t> best_moves(const std::vector<Candidate>& candidates, Index total) {
  std::vector<double> cost_from(total + 1);
  std::vector<std::size_t> moves(total);
  for (Index done = total - 1; done >= 0; --done) {
    cost_from[done] = std::numeric_limits<double>::infinity();
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      const Index hop = place_of(candidates[i], done);
      const Index reach = std::min(hop + candidates[i].hops, total);
      if (hop < candidates[i].earliest || reach <= done) continue;
      const double cost = candidates[i].cost + kCostOfACall + cost_from[reach];
      if (cost >= cost_from[done]) continue;
      cost_from[done] = cost;
      moves[done] = i;
    }
  }
  return moves;
}

}  // namespace

// Let the window with the least cost per hop be N hops long. Among any N windows, some add up to a
// multiple of N hops, which the cheapest window covers at no more cost. So the middle of a long
// signal uses only the cheapest window, and only the rest is searched.
std::vector<Windows> cheapest_cover(std::vector<Candidate> candidates, Index done, Index total) {
  std::size_t thriftiest = 0;
  Index longest = 0;
  Index head = done;
  Index tail = 0;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    if (rate_of(candidates[i]) < rate_of(candidates[thriftiest])) thriftiest = i;
    longest = std::max(longest, candidates[i].hops);
    head = std::max(head, candidates[i].earliest);
    tail = std::max(tail, total - candidates[i].latest);
  }
  const Index stride = candidates[thriftiest].hops;
  const Index searched = head + tail + 2 * longest + std::min(stride * longest, kLongestSearch);
  const Index middle = std::max<Index>(total - searched, 0) / stride * stride;
  for (Candidate& candidate : candidates) candidate.latest -= middle;
  const std::vector<std::size_t> moves = best_moves(candidates, total - middle);

  std::vector<Windows> cover;
  Index shift = 0;
  while (done < total - middle) {
    if (shift < middle && done >= head) {
      cover.push_back({thriftiest, done, middle / stride});
      shift = middle;
    }
    const Index hop = place_of(candidates[moves[done]], done);
    cover.push_back({moves[done], hop + shift, 1});
    done = hop + candidates[moves[done]].hops;
  }
  return cover;
}

}  // namespace wavefold::runtime
