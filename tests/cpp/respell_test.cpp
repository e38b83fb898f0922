// Each respelling is chosen and checked by itself.
#include <gmock/gmock.h>

#include <algorithm>

#include "graph/builder.h"

namespace wavefold {
namespace {

/// Three layers that do nothing, named 0 to 2, between ops that no region takes.
Graph with_idle_layers() {
  Graph graph{.opset = 20};
  Builder builder(graph);
  const Shape shape{1, 8, 64};
  TensorId x = builder.placeholder(ElementType::Float32, shape, std::nullopt);
  graph.inputs = {x};
  for (Index layer = 0; layer < 3; ++layer) {
    builder.set_layer(std::to_string(layer));
    x = builder.compute({.op = "Expand", .inputs = {x, builder.integers(shape)}}, shape);
    builder.set_layer("after " + std::to_string(layer));
    x = builder.compute({.op = "Hardmax", .inputs = {x}}, shape);
  }
  graph.outputs = {x};
  return graph;
}

std::vector<std::string> idle_layers_in(const Graph& graph) {
  std::vector<std::string> layers;
  for (const Node& node : graph.nodes) {
    if (node.op == "Expand") layers.push_back(node.layer);
  }
  return layers;
}

TEST(Respell, OneThatFailsItsCheckCostsNoOther) {
  for (const std::string needed : {"0", "1", "2"}) {
    const Accept accept = [&](const auto& graph, const auto&) -> std::optional<Objection> {
      if (std::ranges::count(idle_layers_in(*graph), needed) == 1) return std::nullopt;
      return Objection{"emulator", "noisy"};
    };
    const Result result = optimize(with_idle_layers(), {.accept = accept});
    EXPECT_THAT(idle_layers_in(*result.graph), testing::ElementsAre(needed));
    EXPECT_EQ(result.respelled.size(), 2);
    ASSERT_EQ(result.rejected.size(), 1);
    EXPECT_EQ(result.rejected[0].layer, needed);
  }
}

TEST(Passes, EachIsPrintedInOrder) {
  std::vector<std::string> passes;
  optimize(with_idle_layers(),
           {.dump = [&](const std::string& pass, const std::string&) { passes.push_back(pass); }});
  EXPECT_THAT(passes, testing::ElementsAre("prepare", "adapt edges", "respell", "find regions",
                                           "rank", "settle", "lower"));
}

}  // namespace
}  // namespace wavefold
