// Whatever graph a caller passes, the core returns a well-formed one or throws InputError.
#include <gmock/gmock.h>

#include <random>

#include "graph/validate.h"
#include "htp/cost_model.h"
#include "respell/table.h"
#include "sample_graph.h"
#include "search/forced.h"

namespace wavefold {
namespace {

void damage(Graph& graph, std::mt19937& engine) {
  const auto below = [&](std::size_t limit) { return static_cast<Index>(engine() % limit); };
  const Shape numbers = {-(Index{1} << 62), -2, -1, 0, 1, 2, 3, 32, 1000, Index{1} << 62};
  const auto number = [&] { return numbers[below(numbers.size())]; };
  const std::vector<std::string> names = {"pads", "strides", "dilations", "kernel_shape",
                                          "perm", "axis",    "group",     "output_shape"};
  const std::vector<std::string> ops = {"Conv",
                                        "Split",
                                        "Gelu",
                                        "Clip",
                                        "Reshape",
                                        "Softmax",
                                        "AveragePool",
                                        "Pow",
                                        "QuantizeLinear",
                                        "DequantizeLinear",
                                        "BatchNormalization",
                                        "LayerNormalization"};
  const auto of_the_table = [&] {
    const std::string_view listed = rows_for_ops()[below(rows_for_ops().size())].ops;
    return std::string(listed.substr(0, listed.find(' ')));
  };
  Node& node = graph.nodes[below(graph.nodes.size())];
  Tensor& tensor = graph.tensors[below(graph.tensors.size())];
  const auto any_id = [&] { return static_cast<TensorId>(below(graph.tensors.size() + 1) - 1); };
  const std::vector<std::function<void()>> harms = {
      [&] { node.op = ops[below(ops.size())]; },
      [&] { node.op = of_the_table(); },
      [&] { node.op = graph.nodes[below(graph.nodes.size())].op; },
      [&] { node.inputs.resize(below(4), any_id()); },
      [&] { node.inputs.insert(node.inputs.begin() + below(node.inputs.size() + 1), any_id()); },
      [&] { node.outputs.resize(below(3), kNoTensor); },
      [&] { node.attributes[names[below(names.size())]] = Shape(below(4), number()); },
      [&] { node.attributes[names[below(names.size())]] = number(); },
      [&] { tensor.shape.reset(); },
      [&] { tensor.shape = Shape(below(6), 1 + below(3)); },
      [&] {
        if (tensor.shape) std::ranges::reverse(*tensor.shape);
      },
      [&] { tensor.type = static_cast<ElementType>(below(13)); },
      [&] {
        const Index count = element_count(tensor.shape.value_or(Shape()));
        if (tensor.type == ElementType::Int64)
          tensor.data = make_weights(tensor.type, Shape(count, number()), {}).data;
      },
  };
  harms[below(harms.size())]();
}

TEST(Robustness, TheSampleIsOneRegionInEveryPlan) {
  for (std::uint32_t seed = 0; seed < 40; ++seed) {
    const Forced forced = force_random_plan(sample_graph(61), seed, false, Precision::Float16);
    EXPECT_THAT(forced.refusals, testing::IsEmpty());
    EXPECT_NO_THROW(validate(forced.graph));
  }
}

TEST(Robustness, ADamagedGraphIsRefusedOrRewrittenWhole) {
  Index rewritten = 0;
  for (std::uint32_t seed = 0; seed < 800; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 engine(seed);
    Graph graph = sample_graph(16);
    for (std::uint32_t i = 0; i <= seed % 2; ++i) damage(graph, engine);
    try {
      validate(graph);
    } catch (const InputError&) {
      continue;
    }
    EXPECT_NO_THROW(
        validate(force_random_plan(graph, seed, false, Precision::Float16, true).graph));
    if (seed % 50 == 0) {
      EXPECT_NO_THROW(optimize(graph, {.channels_last = seed % 100 == 0}));
    }
    EXPECT_NO_THROW(modelled_costs(graph, {.soc = "SA8255", .vtcm_mb = 8}));
    ++rewritten;
  }
  EXPECT_GT(rewritten, 300);
}

}  // namespace
}  // namespace wavefold
