#include "quantize/time_axes.h"

#include <algorithm>

#include "timeline/find_regions.h"

namespace wavefold {

std::map<std::string, Index> time_axes(const Graph& graph) {
  std::map<std::string, Index> axes;
  for (const Region& region : find_regions(graph, Precision::W8A16).regions) {
    for (const Port& entry : region.entries) {
      if (std::ranges::count(graph.inputs, entry.tensor) == 0) continue;
      const Tensor& input = graph.tensors[entry.tensor];
      // If two axes have the signal's length, time is the later axis, unless channels are last.
      for (Index axis = 1; axis < std::ssize(*input.shape); ++axis) {
        if ((*input.shape)[axis] != region.signals[entry.signal].length) continue;
        axes[input.name] = axis;
        if (entry.channels_last) break;
      }
    }
  }
  return axes;
}

}  // namespace wavefold
