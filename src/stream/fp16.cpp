#include "stream/fp16.h"

#include <cmath>
#include <set>
#include <sstream>

#include "graph/print.h"

namespace wavefold {

float peak_of(const Tensor& tensor, const std::vector<Observation>& samples) {
  float peak = 0;
  for (const Observation& sample : samples) {
    const auto own = sample.peaks.find(tensor.name);
    if (own != sample.peaks.end()) peak = std::max(peak, own->second);
  }
  return peak;
}

std::vector<Overflow> find_overflows(const Graph& graph, const Region& region,
                                     const std::vector<Observation>& samples) {
  std::set<std::string> layers;
  for (const Step& step : region.steps) {
    if (!region.signals[step.output].grid) layers.insert(step.layer);
  }
  std::vector<Overflow> found;
  std::set<TensorId> seen;
  // The region may have been read from a respelled graph, whose nodes have other numbers.
  for (const Node& node : graph.nodes) {
    if (!layers.contains(node.layer) || node.outputs.empty() || node.outputs[0] == kNoTensor)
      continue;
    std::vector<TensorId> tensors = reads_of(node);
    tensors.push_back(node.outputs[0]);
    for (const TensorId id : tensors) {
      const float peak = peak_of(graph.tensors[id], samples);
      if (peak <= kLargestFp16 || !seen.insert(id).second) continue;
      std::ostringstream reason;
      reason.precision(2);
      reason << "its values reach " << peak << " on the sample, and the NPU's fp16 ends at 65,504";
      found.push_back({id, {node.layer, reason.str()}});
    }
  }
  return found;
}

void require_runnable_on(const Chip& chip, const Network& network) {
  for (const Step& step : network.region.steps) {
    const bool is_float_conv =
        step.as<Convolve>() != nullptr && !network.region.signals[step.inputs[0]].grid;
    if (is_float_conv && chip.lacks(kFp16)) {
      throw InputError(chip.name + " has no fp16, so it cannot run the float layer '" +
                       short_name(step.layer) +
                       "'; add --quantize w8a16, and real inputs with --sample");
    }
  }
}

}  // namespace wavefold
