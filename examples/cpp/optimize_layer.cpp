// Builds a graph of one dilated convolution, and optimizes it with the cost model alone.
#include <wavefold/wavefold.h>

#include <iostream>

namespace {

constexpr std::int64_t kChannels = 32;
constexpr std::int64_t kLength = 16384;
constexpr std::int64_t kKernel = 7;
constexpr std::int64_t kDilation = 3;

wavefold::TensorId add_tensor(wavefold::Graph& graph, std::string name, wavefold::Shape shape) {
  graph.tensors.push_back(
      {.name = std::move(name), .type = wavefold::ElementType::Float32, .shape = std::move(shape)});
  return static_cast<wavefold::TensorId>(graph.tensors.size() - 1);
}

wavefold::Graph dilated_layer() {
  wavefold::Graph graph;
  const auto input = add_tensor(graph, "input", {1, kChannels, kLength});
  const auto weight = add_tensor(graph, "weight", {kChannels, kChannels, kKernel});
  const auto output = add_tensor(graph, "output", {1, kChannels, kLength});

  const auto values = std::make_shared<std::vector<float>>(kChannels * kChannels * kKernel, 0.01F);
  graph.tensors[weight].data = [values] {
    return wavefold::Bytes{.owner = values, .view = std::as_bytes(std::span(*values))};
  };

  constexpr std::int64_t kPad = kKernel / 2 * kDilation;
  graph.nodes.push_back({.op = "Conv",
                         .name = "conv",
                         .layer = "conv",
                         .inputs = {input, weight},
                         .outputs = {output},
                         .attributes = {{"dilations", wavefold::Shape{kDilation}},
                                        {"pads", wavefold::Shape{kPad, kPad}}}});
  graph.inputs = {input};
  graph.outputs = {output};
  return graph;
}

}  // namespace

int main() try {
  const wavefold::Result result = wavefold::optimize(dilated_layer(), {.soc = "SM8650"});
  std::cout << "The cost model's estimate for " << result.estimator.soc << ": "
            << result.modelled_before << " us -> " << result.modelled_after << " us\n";
  for (const wavefold::RegionReport& region : result.regions) {
    for (const std::string& stage : region.plan) std::cout << stage << '\n';
  }
  for (const wavefold::Node& node : result.graph->nodes) std::cout << node.op << ' ';
  std::cout << '\n';
  return result.changed ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
