#include <gmock/gmock.h>

#include "explain/compare.h"
#include "explain/cuts.h"
#include "explain/words.h"
#include "schematic_writer.h"

namespace wavefold {
namespace {

using testing::ElementsAre;
using testing::Field;

/// A chain of nodes. With no input shape, no signal has one.
class Chain {
 public:
  explicit Chain(std::optional<Shape> shape) : shape_(std::move(shape)) {
    graph.inputs = graph.outputs = {add("x", shape_)};
  }

  Chain& op(const std::string& op, const std::string& name, std::vector<TensorId> others = {},
            Attributes attributes = {}) {
    others.insert(others.begin(), graph.outputs[0]);
    graph.outputs = {add(name + "_out", shape_)};
    graph.nodes.push_back({.op = op,
                           .name = name,
                           .layer = name,
                           .inputs = others,
                           .outputs = graph.outputs,
                           .attributes = std::move(attributes)});
    return *this;
  }

  /// Keeps the length, unless `stride` is given.
  Chain& conv(const std::string& name, const Shape& weight, const std::string& kind = "Conv",
              Index stride = 1) {
    const TensorId id = add(name + "_weight", weight);
    const auto ones = std::make_shared<std::vector<float>>(element_count(weight), 1.0F);
    graph.tensors[id].data = [ones] { return Bytes{ones, std::as_bytes(std::span(*ones))}; };
    Shape pads;
    for (std::size_t i = 0; i < 2 * (weight.size() - 2); ++i) {
      pads.push_back(weight[2 + (i % (weight.size() - 2))] / 2);
    }
    return op(kind, name, {id}, {{"pads", pads}, {"strides", Shape(weight.size() - 2, stride)}});
  }

  TensorId add(const std::string& name, std::optional<Shape> shape) {
    graph.tensors.push_back(
        {.name = name, .type = ElementType::Float32, .shape = std::move(shape)});
    return static_cast<TensorId>(graph.tensors.size() - 1);
  }

  Graph graph;

 private:
  std::optional<Shape> shape_;
};

Graph hx1(const std::string& conv = "conv") {
  return Chain(Shape{1, 64, 200, 1}).conv(conv, {64, 64, 5, 1}).op("Relu", conv + ".relu").graph;
}

Graph one_by_w() {
  return Chain(Shape{1, 64, 1, 200}).conv("conv", {64, 64, 1, 5}).op("Relu", "conv.relu").graph;
}

Report explained(const Graph& graph, const SchematicWriter& writer) {
  return explain(graph, "SM8650", std::vector{read_schematic(writer.text())});
}

auto named(const std::string& name) { return Field(&LayerReport::name, name); }

TEST(Explain, AFusedConvGetsItsPiecesBack) {
  const Report report = explained(hx1(), example_schematic());
  ASSERT_THAT(report.layers, ElementsAre(named("(graph inputs)"), named("conv"), named("conv.relu"),
                                         named("(unattributed)")));
  EXPECT_EQ(report.layers[1].layout, "25 strips of 8");
  EXPECT_EQ(report.layers[1].tile_fill, 0.25);
  EXPECT_EQ(report.layers[2].fused_into, "conv");
  EXPECT_EQ(report.findings.at(0).kind, "strips");
}

TEST(Explain, EveryOpAndByteIsOnSomeLine) {
  const Report report = explained(hx1(), example_schematic());
  std::vector<std::pair<Index, Index>> lines;
  lines.reserve(report.layers.size());
  for (const LayerReport& line : report.layers) {
    lines.emplace_back(line.traffic.ops, line.traffic.dram_bytes);
  }
  using testing::Pair;
  EXPECT_THAT(lines, ElementsAre(Pair(2, 1000), Pair(26, 230), Pair(0, 0), Pair(1, 4)));
  EXPECT_EQ(report.traffic.spill_bytes, 34);
}

TEST(Explain, FindingsFollowTheSchematicAndNotTheShapes) {
  SchematicWriter writer;
  writer.source(0x17, "QNN_Conv2d", "wfnode0_", {1, 1, 200, 64})
      .pieces({0x17, "ConvLayer.fp16.s1.tcm", {1, 1, 200, 64}});
  EXPECT_EQ(explained(one_by_w(), writer).findings.at(0).kind, "unfolded_conv");
  EXPECT_EQ(explain(one_by_w(), "SM8650", {}).findings.at(0).kind, "compiler_fold");
}

TEST(Explain, AnOpThatWritesNoPaddingIsNotInTiles) {
  SchematicWriter writer;
  writer.source(0x1b, "QNN_Relu", "wfnode1_", {1, 1, 200, 64})
      .pieces({.source = 0x1b, .kernel = "Relu", .dims = {1, 1, 200, 64}, .in_tiles = false});
  const LayerReport relu = explained(one_by_w(), writer).layers.at(1);
  EXPECT_EQ(relu.layout, "not in tiles");
  EXPECT_EQ(relu.tile_fill, std::nullopt);
}

TEST(Explain, RewrittenNodesGoUnderTheirSourceLayer) {
  Chain chain(Shape{1, 64, 8, 32});
  chain.conv("a/b/wf_Conv_0", {64, 64, 1, 1}).op("Relu", "a/b/wf_Relu_1");
  EXPECT_THAT(explain(chain.graph, "SM8650", {}).layers, ElementsAre(named("a/b")));
}

TEST(Compare, LayersWithOtherNamesMatchByOpAndSize) {
  const Report first = explain(one_by_w(), "SM8650", {});
  const Report second = explain(hx1("renamed"), "SM8650", {});
  EXPECT_THAT(match_layers(first, second), ElementsAre(LayerMatch(0, 0), LayerMatch(1, 1)));
  const Difference difference = differences(first, second, 100, 900).at(0);
  EXPECT_EQ(difference.title, "8 rows of 25 with halos against 25 strips of 8");
}

TEST(Compare, AModelDoesNotDifferFromItself) {
  const Report report = explain(hx1(), "SM8650", {});
  EXPECT_THAT(differences(report, report, 100, 101), testing::IsEmpty());
}

TEST(Cuts, EndAtASecondSignalAndComeLargestFirst) {
  Chain chain(std::nullopt);
  const TensorId mask = chain.add("mask", std::nullopt);
  chain.conv("down", {8, 3, 5}, "Conv", 4).op("Mul", "masked", {mask});
  chain.conv("up", {8, 16, 4}, "ConvTranspose", 2).conv("post", {1, 16, 7}).op("Tanh", "tanh");
  const std::vector<Cut> cuts = convolution_cuts(chain.op("Squeeze", "squeeze").graph);
  ASSERT_EQ(cuts.size(), 2);
  EXPECT_EQ(cuts[0].input, "masked_out");
  EXPECT_EQ(cuts[0].shape, (Shape{1, 8, 64}));
  EXPECT_THAT(cuts[0].outputs, ElementsAre("tanh_out"));
  EXPECT_EQ(cuts[0].macs, (64 * 8 * 16 * 4) + (128 * 16 * 7));
  EXPECT_EQ(cuts[1].shape, (Shape{1, 3, 256}));
}

TEST(Cuts, KeepTheOrientationAndIgnoreImages) {
  EXPECT_EQ(convolution_cuts(Chain(std::nullopt).conv("c", {8, 4, 3, 1}).graph).at(0).shape,
            (Shape{1, 4, 64, 1}));
  EXPECT_THAT(convolution_cuts(Chain(std::nullopt).conv("c", {8, 4, 3, 3}).graph),
              testing::IsEmpty());
}

TEST(Words, AreWrittenForPeople) {
  EXPECT_EQ(words::number(-1234567), "-1,234,567");
  EXPECT_EQ(words::bytes(8'388'608), "8.4 MB");
  EXPECT_EQ(words::percent(0.001), "under 1%");
  EXPECT_EQ(words::listed({"a", "b", "c"}), "a, b and c");
}

}  // namespace
}  // namespace wavefold
