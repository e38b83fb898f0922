#include "graph/print.h"

namespace wavefold {

std::string to_string(const Graph& graph) {
  const auto listed = [&](const std::vector<TensorId>& ids) {
    std::string text;
    for (const TensorId id : ids) {
      if (id == kNoTensor) continue;
      const Tensor& tensor = graph.tensors[id];
      text += (text.empty() ? "" : ", ") + (tensor.data ? "constant" : tensor.name) +
              (tensor.shape ? to_string(*tensor.shape) : "[?]");
    }
    return text;
  };
  std::string text = "inputs " + listed(graph.inputs) + "\n";
  for (const Node& node : graph.nodes) {
    if (!is_constant(graph, node))
      text += listed(node.outputs) + " = " + node.op + "(" + listed(node.inputs) + ")\n";
  }
  return text + "outputs " + listed(graph.outputs) + "\n";
}

std::string short_name(const std::string& name) {
  constexpr std::size_t kLongest = 80;
  if (name.size() <= kLongest) return name;
  std::size_t start = name.size() - (kLongest - 3);
  // A cut inside a UTF-8 character would leave a message that Python cannot decode.
  while (start < name.size() && (static_cast<unsigned char>(name[start]) & 0xC0U) == 0x80U) ++start;
  return "..." + name.substr(start);
}

}  // namespace wavefold
