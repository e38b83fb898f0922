// Builds a graph of a few dilated convolutions, and optimizes it with the cost model alone.
#include <wavefold/wavefold.h>

#include <iostream>

namespace {

constexpr std::int64_t kChannels = 32;
constexpr std::int64_t kLength = 16381;  // a prime, which the compiler leaves in one row
constexpr std::int64_t kKernel = 7;
constexpr std::int64_t kDilation = 3;
constexpr int kLayers = 4;

wavefold::TensorId add_tensor(wavefold::Graph& graph, std::string name, wavefold::Shape shape) {
  graph.tensors.push_back(
      {.name = std::move(name), .type = wavefold::ElementType::Float32, .shape = std::move(shape)});
  return static_cast<wavefold::TensorId>(graph.tensors.size() - 1);
}

wavefold::Graph dilated_layers() {
  wavefold::Graph graph;
  auto signal = add_tensor(graph, "input", {1, kChannels, kLength});
  graph.inputs = {signal};
  const auto weight = add_tensor(graph, "weight", {kChannels, kChannels, kKernel});

  const auto values = std::make_shared<std::vector<float>>(kChannels * kChannels * kKernel, 0.01F);
  graph.tensors[weight].data = [values] {
    return wavefold::Bytes{.owner = values, .view = std::as_bytes(std::span(*values))};
  };

  constexpr std::int64_t kPad = kKernel / 2 * kDilation;
  for (int layer = 0; layer < kLayers; ++layer) {
    const std::string name = "conv" + std::to_string(layer);
    const auto output = add_tensor(graph, name + "_output", {1, kChannels, kLength});
    graph.nodes.push_back({.op = "Conv",
                           .name = name,
                           .inputs = {signal, weight},
                           .outputs = {output},
                           .attributes = {{"dilations", wavefold::Shape{kDilation}},
                                          {"pads", wavefold::Shape{kPad, kPad}}}});
    signal = output;
  }
  graph.outputs = {signal};
  return graph;
}

}  // namespace

int main() try {
  const wavefold::Result result = wavefold::optimize(dilated_layers(), {.soc = "SM8650"});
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
