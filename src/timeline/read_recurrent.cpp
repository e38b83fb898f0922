// LSTM, GRU and RNN.
#include <algorithm>

#include "timeline/handlers.h"

namespace wavefold {

Refused read_recurrent(Tracer& tracer, const Node& node, Axes axes) {
  const auto has = [&](const char* name) { return node.attributes.contains(name); };
  if (!axes.channels_last() || tracer.shape(node.outputs[0]).size() != 3) return kShapesDisagree;
  // A zero state must stay zero until the signal begins. Other activations, such as a Sigmoid on
  // the state, would change it.
  const auto named = attribute<std::string>(node, "activations", "");
  const bool has_own_gates =
      has("activations") && (node.op == "RNN"   ? named != "Tanh" && named != "Relu"
                             : node.op == "GRU" ? named != "Sigmoid,Tanh"
                                                : named != "Sigmoid,Tanh,Tanh");
  if (has("clip") || attribute<Index>(node, "input_forget", 0) != 0 || has("activation_alpha") ||
      has("activation_beta") || has_own_gates) {
    return "it has activations of its own";
  }
  std::vector<TensorId> parameters = reads_of(node);
  parameters.erase(parameters.begin());
  const auto is_plain = [&](TensorId id) { return tracer.graph.tensors[id].data != nullptr; };
  if (parameters.size() < 2 || !std::ranges::all_of(parameters, is_plain))
    return "its weights are quantized, or computed at run time";
  Attributes attributes = node.attributes;
  attributes.erase("layout");
  tracer.compute(node.outputs[0], axes,
                 Recur{node.op, std::move(attributes), node.origin, std::move(parameters)},
                 {tracer.read(node.inputs[0], axes)});
  return kAccepted;
}

}  // namespace wavefold
