#include "timeline/axes.h"

#include <algorithm>
#include <numeric>

namespace wavefold {

bool fits(const Shape& shape, Axes axes) {
  return fits_or_is_one_sample(shape, axes) && shape[axes.time] > 1;
}

bool fits_or_is_one_sample(const Shape& shape, Axes axes) {
  const Index rank = std::ssize(shape);
  if (rank > 4 || axes.channel == axes.time) return false;
  if (std::min(axes.channel, axes.time) < 1 || std::max(axes.channel, axes.time) >= rank)
    return false;
  const Index count = element_count(shape);
  return count > 0 && count == shape[0] * shape[axes.channel] * shape[axes.time];
}

bool same_signal(const Shape& shape, Axes a, Axes b) {
  return a.time == b.time && shape[a.channel] == shape[b.channel];
}

std::optional<Axes> reshaped_axes(const Shape& from, Axes axes, const Shape& to) {
  if (to.empty() || to[0] != from[0]) return std::nullopt;
  for (Index time = 1; time < std::ssize(to); ++time) {
    for (Index channel = 1; channel < std::ssize(to); ++channel) {
      const Axes moved{.channel = channel, .time = time};
      if (fits(to, moved) && to[time] == from[axes.time] && to[channel] == from[axes.channel] &&
          (to[channel] == 1 || moved.channels_last() == axes.channels_last())) {
        return moved;
      }
    }
  }
  return std::nullopt;
}

std::optional<Shape> permutation_of(const Node& node, Index rank) {
  Shape identity(rank);
  std::iota(identity.begin(), identity.end(), 0);
  auto permutation = attribute<Shape>(node, "perm", {});
  if (rank == 0 || !std::ranges::is_permutation(permutation, identity) || permutation[0] != 0) {
    return std::nullopt;
  }
  return permutation;
}

std::optional<Axes> sliding_axes(const Graph& graph, const Node& node) {
  const auto& input = graph.tensors[node.inputs[0]].shape;
  const auto& output = graph.tensors[node.outputs[0]].shape;
  if (!input || !output || input->size() != output->size()) return std::nullopt;
  for (const Axes axes : {Axes{.time = 2}, Axes{.time = 3}}) {
    if (fits(*input, axes) && fits_or_is_one_sample(*output, axes)) return axes;
  }
  return std::nullopt;
}

}  // namespace wavefold
