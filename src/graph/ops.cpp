#include "graph/ops.h"

#include <array>
#include <unordered_map>

#include "graph/graph.h"

namespace wavefold {
namespace {

using enum Family;
using enum Price;

constexpr auto kOps = std::to_array<Op>({
    {"Abs", Elementwise, Cheap},
    {"Add", Elementwise, Cheap},
    {"AveragePool", Pool, Slow, kChannelFirst},
    {"BatchNormalization", BatchNorm, Norm, kChannelFirst},
    {"Cast", Conversion, Cheap},
    {"Ceil", Elementwise},
    {"Celu", Elementwise},
    {"Clip", Elementwise, Cheap},
    {"Concat", Concat},
    {"Conv", Convolution, Slow, kChannelFirst},
    {"ConvTranspose", Convolution, Slow, kChannelFirst},
    {"Cos", Elementwise, Wave},
    {"DequantizeLinear", Rounding},
    {"Div", Elementwise, Table},
    {"Elu", Elementwise, Slow, kStopsTransposes},
    {"Erf", Elementwise, Table},
    {"Exp", Elementwise, Slow, kHasPoles},
    {"Flatten", Reshape},
    {"Floor", Elementwise},
    {"Gelu", Elementwise, Gelu, kLosesByFusion},
    {"GlobalAveragePool", Reduce, Norm},
    {"Greater", Conversion, Cheap},
    {"GroupNormalization", GroupNorm, Norm, kChannelFirst},
    {"GRU", Recurrent},
    {"HardSigmoid", Elementwise, Table},
    {"HardSwish", Elementwise, Table},
    {"Identity", Reshape},
    {"InstanceNormalization", InstanceNorm, Norm, kChannelFirst},
    {"LayerNormalization", AcrossChannels, Norm},
    {"LeakyRelu", Elementwise, Cheap, kRectifies},
    {"Less", Conversion, Cheap},
    {"Log", Elementwise, Slow, kHasPoles},
    {"LpNormalization", AcrossChannels, Norm},
    {"LSTM", Recurrent},
    {"MatMul", MatMul},
    {"Max", Elementwise},
    {"MaxPool", Pool, Slow, kChannelFirst},
    {"Mean", Elementwise},
    {"Min", Elementwise},
    {"Mish", Elementwise, Slow, kStopsTransposes},
    {"Mul", Elementwise, Cheap},
    {"Neg", Elementwise, Cheap},
    {"Pad", Pad},
    {"Pow", Elementwise, Slow, kHasPoles},
    {"PRelu", Elementwise, Cheap},
    {"QuantizeLinear", Rounding},
    {"Reciprocal", Elementwise, Slow, kHasPoles},
    {"ReduceL2", Reduce, Norm},
    {"ReduceMax", Unknown, Norm},
    {"ReduceMean", Reduce, Norm},
    {"ReduceSum", Reduce, Norm},
    {"Relu", Elementwise, Cheap, kRectifies},
    {"Reshape", Reshape},
    {"Resize", Resize},
    {"RMSNormalization", AcrossChannels, Norm},
    {"RNN", Recurrent},
    {"Round", Elementwise},
    {"Selu", Elementwise},
    {"Sigmoid", Elementwise, Table, kLosesByFusion},
    {"Sign", Elementwise},
    {"Sin", Elementwise, Wave},
    {"Slice", Slice},
    {"Softmax", AcrossChannels},
    {"Softplus", Elementwise},
    {"Softsign", Elementwise},
    {"Split", Split},
    {"Sqrt", Elementwise, Slow, kHasPoles},
    {"Squeeze", Reshape},
    {"Sub", Elementwise, Cheap},
    {"Sum", Elementwise},
    {"Swish", Elementwise, Slow, kStopsTransposes},
    {"Tanh", Elementwise, Table, kLosesByFusion},
    {"Transpose", Transpose},
    {"Unsqueeze", Reshape},
    {"Where", Where, Cheap},
});

constexpr Op kUnknownOp;

}  // namespace

const Op& op_named(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Op*> table;
    for (const Op& op : kOps) table[op.name] = &op;
    return table;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? kUnknownOp : *found->second;
}

const Op& op_of(const Node& node) {
  const Op& op = op_named(node.op);
  const bool microsoft_has_it = op.family == Rounding || op.name == "Gelu";
  const bool is_standard =
      node.domain.empty() || (node.domain == "com.microsoft" && microsoft_has_it);
  return is_standard ? op : kUnknownOp;
}

bool may_draw_at_random(const Node& node) {
  return node.op.starts_with("Random") ||
         is_one_of(node, {"Bernoulli", "Dropout", "If", "Loop", "Multinomial", "Scan"}) ||
         (!node.domain.empty() && op_of(node).family == Unknown);
}

}  // namespace wavefold
