#include "timeline/find_regions.h"

#include <algorithm>
#include <unordered_map>

#include "timeline/handlers.h"
#include "timeline/simplify.h"

namespace wavefold {
namespace {

constexpr Index kOldestOpset = 11;

/// Which inputs carry the output's signal, and along which axes.
enum class Flow : std::uint8_t { Slides, FirstInput, EveryInput, Reshapes, Transposes };

struct Family {
  Handler read;
  Flow flow;
};

const Family* family_of(const Node& node) {
  static const auto families = [] {
    std::unordered_map<std::string, Family> table;
    const auto add = [&](Handler read, Flow flow, std::initializer_list<const char*> ops) {
      for (const char* op : ops) table[op] = {.read = read, .flow = flow};
    };
    add(read_conv, Flow::Slides, {"Conv", "ConvTranspose"});
    add(read_pool, Flow::FirstInput, {"AveragePool", "MaxPool"});
    add(read_matmul, Flow::FirstInput, {"MatMul"});
    add(read_resize, Flow::FirstInput, {"Resize"});
    add(read_elementwise, Flow::EveryInput, {"Abs",         "Add",        "Ceil",
                                             "Celu",        "Clip",       "Cos",
                                             "Div",         "Elu",        "Erf",
                                             "Exp",         "Floor",      "Gelu",
                                             "HardSwish",   "Log",        "Max",
                                             "Mean",        "Min",        "Mish",
                                             "HardSigmoid", "Mul",        "Neg",
                                             "Pow",         "PRelu",      "Relu",
                                             "Round",       "Selu",       "Sigmoid",
                                             "LeakyRelu",   "Reciprocal", "Sign",
                                             "Sin",         "Softplus",   "Sqrt",
                                             "Sub",         "Softsign",   "Sum",
                                             "Swish",       "Tanh",       "com.microsoft:Gelu"});
    add(read_where, Flow::EveryInput, {"Where"});
    add(read_reshape, Flow::Reshapes, {"Identity", "Reshape", "Squeeze", "Unsqueeze"});
    add(read_transpose, Flow::Transposes, {"Transpose"});
    add(read_slice, Flow::FirstInput, {"Slice"});
    add(read_split, Flow::FirstInput, {"Split"});
    add(read_concat, Flow::EveryInput, {"Concat"});
    add(read_pad, Flow::FirstInput, {"Pad"});
    add(read_batch_norm, Flow::FirstInput, {"BatchNormalization"});
    add(read_instance_norm, Flow::FirstInput, {"InstanceNormalization"});
    add(read_group_norm, Flow::FirstInput, {"GroupNormalization"});
    add(read_across_channels, Flow::FirstInput, {"LayerNormalization", "Softmax"});
    add(read_reduce, Flow::FirstInput, {"GlobalAveragePool", "ReduceMean", "ReduceSum"});
    return table;
  }();
  const auto found = families.find(node.domain.empty() ? node.op : node.domain + ":" + node.op);
  return found == families.end() ? nullptr : &found->second;
}

bool is_rounding(const Node& node) { return is_quantize(node) || is_dequantize(node); }

bool has_fixed_shapes(const Graph& graph, const Node& node) {
  const auto is_fixed = [&](TensorId id) { return id != kNoTensor && graph.tensors[id].shape; };
  return is_fixed(input_at(node, 0)) && !node.outputs.empty() &&
         std::ranges::all_of(node.outputs, is_fixed) &&
         std::ranges::all_of(reads_of(node), is_fixed);
}

std::optional<Axes> axes_of_input(const Tracer& tracer, const Node& node, Flow flow,
                                  TensorId input) {
  if (flow == Flow::Slides) return sliding_axes(tracer.graph, node);
  const auto output = tracer.axes_of(node.outputs[0]);
  if (!output) return std::nullopt;
  if (flow == Flow::Reshapes) {
    return reshaped_axes(tracer.shape(node.outputs[0]), *output, tracer.shape(input));
  }
  const Index rank = std::ssize(tracer.shape(node.outputs[0]));
  if (std::ssize(tracer.shape(input)) != rank) return std::nullopt;
  if (flow != Flow::Transposes) return output;
  const auto order = permutation_of(node, rank);
  if (!order) return std::nullopt;
  return Axes{.channel = (*order)[output->channel], .time = (*order)[output->time]};
}

/// Walks back from each convolution, so that the ops ahead of the first one join its region.
void hint_axes(Tracer& tracer) {
  for (auto node = tracer.graph.nodes.rbegin(); node != tracer.graph.nodes.rend(); ++node) {
    const Family* family = family_of(*node);
    if ((family == nullptr && !is_rounding(*node)) || !has_fixed_shapes(tracer.graph, *node))
      continue;
    const Flow flow = family == nullptr ? Flow::FirstInput : family->flow;
    for (const TensorId input : reads_of(*node)) {
      const auto axes = axes_of_input(tracer, *node, flow, input);
      if (axes && fits(tracer.shape(input), *axes)) tracer.hint(input, *axes);
      if (flow != Flow::EveryInput) break;
    }
  }
}

std::optional<Axes> axes_for(const Tracer& tracer, const Node& node, Flow flow) {
  if (flow == Flow::Slides) return sliding_axes(tracer.graph, node);
  if (flow != Flow::EveryInput) return tracer.axes_of(node.inputs[0]);
  for (const TensorId input : node.inputs) {
    if (tracer.holds_signal(input)) return tracer.axes_of(input);
  }
  return tracer.axes_of(node.outputs[0]);
}

Refused refuse_types(const Tracer& tracer, const Node& node) {
  if (input_at(node, first_value(node)) == kNoTensor) return kShapesDisagree;
  const ElementType type = tracer.graph.tensors[node.inputs[first_value(node)]].type;
  if (!is_float(type) || type != tracer.graph.tensors[node.outputs[0]].type) {
    return "it is not float32, float16 or QDQ";
  }
  if (!node.captures.empty()) return kShapesDisagree;
  for (const TensorId id : reads_of(node)) {
    const Tensor& tensor = tracer.graph.tensors[id];
    if (tracer.holds_signal(id) && tensor.type != type) return "its operands differ in type";
    if (tensor.quantization && tensor.quantization->scales.size() > 1 && tracer.axes_of(id)) {
      return "its input has a scale per channel";
    }
    const std::int32_t producer = tracer.links.producer[id];
    if (producer >= 0 && is_dequantize(tracer.graph.nodes[producer]) && !tensor.quantization) {
      return "its quantization is blocked, computed at run time, or of a type other than 8, 16 or "
             "32 bits";
    }
  }
  return kAccepted;
}

Refused read_node(Tracer& tracer, const Node& node) {
  const Family* family = family_of(node);
  if (family == nullptr && !is_rounding(node)) return "wavefold has no rule for " + node.op;
  if (tracer.graph.opset < kOldestOpset) return "the model's opset is below 11; convert it first";
  if (!has_fixed_shapes(tracer.graph, node)) return "its shape is not fixed";
  if (family == nullptr) return read_quantize(tracer, node);
  if (auto refused = refuse_types(tracer, node)) return refused;
  if (node.outputs.size() > 1 && node.op != "Split") return "it has a second output";
  const auto axes = axes_for(tracer, node, family->flow);
  const bool broadcasts = family->flow == Flow::EveryInput;
  if (!axes || (!broadcasts && !fits(tracer.shape(node.inputs[0]), *axes)))
    return "it does not run along one time axis";
  return family->read(tracer, node, *axes);
}

}  // namespace

std::optional<Shape> integers_operand(const Graph& graph, const Node& node, std::size_t position,
                                      std::string_view name, const Shape& fallback) {
  if (input_at(node, position) != kNoTensor) return integers_of(graph, node.inputs[position]);
  return attribute<Shape>(node, name, fallback);
}

std::optional<float> scalar_of(const Tracer& tracer, TensorId id) {
  const auto weights = weights_of(tracer.graph, tracer.links, id);
  if (!weights || element_count(weights->shape) != 1) return std::nullopt;
  return to_floats(*weights)[0];
}

Timeline find_regions(const Graph& graph, Precision precision) {
  const Links links(graph);
  Tracer tracer(graph, links);
  hint_axes(tracer);
  Timeline timeline;
  for (std::int32_t index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (tracer.is_absorbed(index) || is_constant(graph, node)) continue;
    tracer.begin(index);
    const bool matters =
        is_op(node, "Conv") || is_op(node, "ConvTranspose") ||
        std::ranges::any_of(reads_of(node), [&](TensorId id) { return tracer.holds_signal(id); });
    const bool worth_trying =
        matters || is_rounding(node) || (!node.outputs.empty() && tracer.axes_of(node.outputs[0]));
    const Refused refused = worth_trying ? read_node(tracer, node) : Refused("");
    if (!refused) continue;
    if (matters) timeline.refusals.push_back({.layer = node.layer, .reason = *refused});
    tracer.pass_over();
  }
  timeline.regions = std::move(tracer).regions();
  for (Region& region : timeline.regions) simplify(region, precision);
  return timeline;
}

}  // namespace wavefold
