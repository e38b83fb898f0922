// `stream` and `package` through the public API, on models of open length.
#include "wavefold/pieces.h"

#include <gmock/gmock.h>

#include "graph/builder.h"
#include "sample_graph.h"

namespace wavefold {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr Index kDepth = 8;
constexpr Index kReadAt = 120;

/// `block` between two convolutions. Every axis of the input is open.
OpenGraph open_model(const std::function<TensorId(Builder&, TensorId)>& block) {
  OpenGraph model{.open_shapes = {{"x", {-1, -1, -1}}}};
  Builder builder(model.graph);
  const auto conv = [&](const std::string& layer, TensorId x) {
    builder.set_layer(layer);
    const Shape shape{kDepth, kDepth, 3};
    const Weights weights = float_weights(std::vector(element_count(shape), 0.1F), shape);
    return builder.compute({.op = "Conv",
                            .inputs = {x, builder.constant(weights, ElementType::Float32)},
                            .attributes = {{"pads", Shape{1, 1}}}},
                           builder.shape(x));
  };
  const TensorId x = builder.placeholder(ElementType::Float32, {1, kDepth, kReadAt}, {});
  model.graph.tensors[x].name = "x";
  model.graph.inputs = {x};
  const TensorId first = conv("first", x);
  builder.set_layer("block");
  model.graph.outputs = {conv("last", block(builder, first))};
  return model;
}

OpenGraph cropped_to(Index end, Index kept) {
  return open_model([=](Builder& builder, TensorId x) {
    const std::vector operands{x, builder.integers({0}), builder.integers({end}),
                               builder.integers({2})};
    return builder.compute({.op = "Slice", .inputs = operands}, {1, kDepth, kept});
  });
}

std::vector<StepKind> kinds_of(const Package& made) {
  std::vector<StepKind> kinds;
  std::ranges::transform(made.steps, std::back_inserter(kinds), &PackageStep::kind);
  return kinds;
}

Shapes at_length(Index length) { return {{"x", {1, kDepth, length}}}; }

/// It plans no piece, which takes seconds under the sanitizers and has no bearing on the layout.
PackageOptions layout_only() {
  PackageOptions how{.kind = StepKind::Windows};
  how.optimize = [](const Piece&, const Options&, Scrutiny) { return Result(); };
  return how;
}

TEST(Pieces, OnlyTheAxisThatIsSlidAlongStaysOpen) {
  const Package made = package(cropped_to(-2, kReadAt - 2), layout_only());
  EXPECT_EQ(made.edges.at("x"), (Shape{1, kDepth, -1}));
  EXPECT_THAT(kinds_of(made), ElementsAre(StepKind::Windows));
  EXPECT_EQ(made.steps[0].clock.shortest, 3);
  EXPECT_EQ(made.steps[0].original.file, "");
}

TEST(Pieces, ACapThatTheSampleNeverReachesRunsOnTheCpuAndIsChecked) {
  const Package made = package(cropped_to(3000, kReadAt), layout_only());
  EXPECT_THAT(kinds_of(made), ElementsAre(StepKind::Windows, StepKind::Call, StepKind::Windows));
  EXPECT_THAT(made.trials.shapes, Contains(at_length(3000)));
  EXPECT_THAT(made.trials.shapes, Contains(at_length(3001)));
}

TEST(Pieces, AStreamTakesASteadyCropAndRefusesACap) {
  const Stream made = stream(cropped_to(-2, kReadAt - 2), {.step = 8});
  EXPECT_EQ(made.piece.outputs[0].length, (Law{{.add = -2}}));
  EXPECT_THAT([] { stream(cropped_to(3000, kReadAt), {.step = 8}); },
              ThrowsMessage<InputError>(HasSubstr("'block' cannot stream")));
}

TEST(Pieces, ASampleBeyondFp16KeepsItsLayerOffTheNpu) {
  OpenGraph model = open_model([](Builder& builder, TensorId x) {
    return builder.compute({.op = "Mul", .inputs = {x, x}}, builder.shape(x));
  });
  const Node& square = *std::ranges::find(model.graph.nodes, "Mul", &Node::op);
  model.samples = {{.peaks = {{model.graph.tensors[square.outputs[0]].name, 1e6F}}}};
  const Package made = package(model, layout_only());
  EXPECT_THAT(kinds_of(made), ElementsAre(StepKind::Windows, StepKind::Call));
  EXPECT_EQ(made.refusals.at(0).layer, "block");
  EXPECT_THAT([&] { stream(model, {.step = 8}); }, ThrowsMessage<InputError>(HasSubstr("fp16")));
}

TEST(Pieces, EachPieceIsOptimizedByDefault) {
  const OpenGraph model = open_model([](Builder& builder, TensorId x) {
    const TensorId ones =
        builder.constant(float_weights(std::vector(kDepth, 1.0F), {kDepth}), ElementType::Float32);
    return builder.compute({.op = "InstanceNormalization", .inputs = {x, ones, ones}},
                           builder.shape(x));
  });
  const Package made = package(model, {}, {.effort = Effort::Fast, .max_plans = 1});
  ASSERT_THAT(kinds_of(made), ElementsAre(StepKind::Lengths));
  for (const Piece& piece : made.steps[0].pieces) EXPECT_NE(piece.optimized.graph, nullptr);
}

TEST(Pieces, AChipWithNoFp16RefusesAFloatPackage) {
  EXPECT_THAT([] { package(cropped_to(-2, kReadAt - 2), {}, {.soc = "QCS6490"}); },
              ThrowsMessage<InputError>(HasSubstr("has no fp16")));
}

TEST(Pieces, EveryOpFamilyIsPackaged) {
  OpenGraph model{.graph = sample_graph(64)};
  model.open_shapes[model.graph.tensors[model.graph.inputs[0]].name] = {1, 8, -1};
  const Package made = package(model, layout_only());
  EXPECT_THAT(kinds_of(made), Contains(StepKind::Lengths));
}

}  // namespace
}  // namespace wavefold
