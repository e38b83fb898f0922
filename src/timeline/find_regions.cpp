#include "timeline/find_regions.h"

#include <algorithm>
#include <set>

#include "graph/ops.h"
#include "graph/print.h"
#include "timeline/handlers.h"
#include "timeline/simplify.h"

namespace wavefold {
namespace {

/// Which inputs carry the output's signal, and along which axes.
enum class Flow : std::uint8_t { Slides, FirstInput, EveryInput, Reshapes, Transposes };

struct Reader {
  Handler read;
  Flow flow = Flow::FirstInput;
};

/// The handler for the node's family. None for Q and DQ, which have no axes of their own, and for
/// an op that ends a region.
std::optional<Reader> reader_of(const Node& node) {
  switch (op_of(node).family) {
    case Family::Convolution:
      return Reader{read_conv, Flow::Slides};
    case Family::Pool:
      return Reader{read_pool};
    case Family::MatMul:
      return Reader{read_matmul};
    case Family::Resize:
      return Reader{read_resize};
    case Family::Elementwise:
      return Reader{read_elementwise, Flow::EveryInput};
    case Family::Where:
      return Reader{read_where, Flow::EveryInput};
    case Family::Reshape:
      return Reader{read_reshape, Flow::Reshapes};
    case Family::Transpose:
      return Reader{read_transpose, Flow::Transposes};
    case Family::Slice:
      return Reader{read_slice};
    case Family::Split:
      return Reader{read_split};
    case Family::Concat:
      return Reader{read_concat, Flow::EveryInput};
    case Family::Pad:
      return Reader{read_pad};
    case Family::BatchNorm:
      return Reader{read_batch_norm};
    case Family::InstanceNorm:
      return Reader{read_instance_norm};
    case Family::GroupNorm:
      return Reader{read_group_norm};
    case Family::AcrossChannels:
      return Reader{read_across_channels};
    case Family::Reduce:
      return Reader{read_reduce};
    case Family::Recurrent:
      return Reader{read_recurrent};
    default:
      return std::nullopt;
  }
}

bool is_rounding(const Node& node) { return op_of(node).family == Family::Rounding; }

/// Whether the node is a convolution in any form, including forms that wavefold cannot rewrite.
bool is_conv(const Node& node) {
  return node.op.starts_with("Conv") || node.op.ends_with("Conv") ||
         node.op.ends_with("ConvTranspose");
}

std::string why_unknown(const Node& node) {
  if (node.op == "ConvInteger" || node.op == "DynamicQuantizeLinear") {
    return "the NPU cannot run dynamic quantization; optimize the float model, or quantize it "
           "statically to QDQ";
  }
  if (node.op == "QLinearConv")
    return "its weights or scales are computed at run time, or are not of 8 bits";
  return "wavefold has no rule for " + node.op;
}

/// Adds a refusal for each convolution that has neither a region nor a refusal yet, and moves the
/// refusals of convolutions to the front.
void account_for_convs(const Graph& graph, Timeline& timeline) {
  std::vector<bool> is_in_region(graph.nodes.size());
  for (const Region& region : timeline.regions) {
    for (const std::int32_t node : region.nodes) is_in_region[node] = true;
  }
  std::set<std::string> listed;
  for (const Refusal& refusal : timeline.refusals) listed.insert(refusal.layer);
  std::set<std::string> convs;
  const auto refuse = [&](const std::string& layer, std::string reason) {
    convs.insert(layer);
    if (listed.insert(layer).second) timeline.refusals.push_back({layer, std::move(reason)});
  };
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    for (const std::string& layer : node.hidden_convs) {
      refuse(layer,
             layer == node.layer
                 ? why_unknown(node)
                 : "it is inside the " + node.op + " '" + short_name(node.layer) +
                       (node.op == "If" ? "'; pin the input that picks its branch, with --value"
                                        : "', and wavefold does not rewrite subgraphs"));
    }
    if (is_conv(node) && !is_in_region[index])
      refuse(node.layer, "its result is constant, or no output depends on it");
  }
  std::ranges::stable_partition(
      timeline.refusals, [&](const Refusal& refusal) { return convs.contains(refusal.layer); });
}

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
  if (!output && flow == Flow::Reshapes) return axes_ahead_of_dealt_conv(tracer, node);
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
    const auto reader = reader_of(*node);
    if ((!reader && !is_rounding(*node)) || !has_fixed_shapes(tracer.graph, *node)) continue;
    const Flow flow = reader ? reader->flow : Flow::FirstInput;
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

Refused read_node(Tracer& tracer, const Node& node, Recurrence recurrence) {
  const auto reader = reader_of(node);
  if (op_of(node).family == Family::Recurrent) {
    if (recurrence == Recurrence::EndsRegions) return why_unknown(node);
    if (attribute<std::string>(node, "direction", "forward") != "forward")
      return "it runs backwards in time";
    if (attribute<Index>(node, "layout", 0) == 0)
      return "it does not run on a batch of 1 from a state of zeros, with its sequence as its only "
             "output";
  }
  if (!reader && !is_rounding(node)) return why_unknown(node);
  if (tracer.is_left_alone(node)) return "you asked to leave it alone";
  if (tracer.graph.opset < kOldestOpset) return "the model's opset is below 11; convert it first";
  if (!has_fixed_shapes(tracer.graph, node)) return "its shape is not fixed";
  if (!reader) return read_quantize(tracer, node);
  if (auto refused = refuse_types(tracer, node)) return refused;
  if (node.outputs.size() > 1 && node.op != "Split") return "it has a second output";
  const auto axes = axes_for(tracer, node, reader->flow);
  const bool broadcasts = reader->flow == Flow::EveryInput;
  if (!axes || (!broadcasts && !fits(tracer.shape(node.inputs[0]), *axes)))
    return "it does not run along one time axis";
  return reader->read(tracer, node, *axes);
}

}  // namespace

std::optional<float> scalar_of(const Tracer& tracer, TensorId id) {
  const auto weights = weights_of(tracer.graph, tracer.links, id);
  if (!weights || element_count(weights->shape) != 1) return std::nullopt;
  return to_floats(*weights)[0];
}

Timeline find_regions(const Graph& graph, Precision precision, std::vector<bool> left_alone,
                      Recurrence recurrence) {
  const Links links(graph);
  left_alone.resize(graph.nodes.size());
  Tracer tracer(graph, links, std::move(left_alone));
  hint_axes(tracer);
  Timeline timeline;
  for (std::int32_t index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (tracer.is_absorbed(index) || is_constant(graph, node)) continue;
    tracer.begin(index);
    const bool must_stream =
        recurrence == Recurrence::InRegions && op_of(node).family == Family::Recurrent;
    const bool matters =
        is_conv(node) || must_stream ||
        std::ranges::any_of(reads_of(node), [&](TensorId id) { return tracer.holds_signal(id); });
    // The output of a mean over time has no time axis and so no hint, but the mean may begin a
    // norm.
    const bool may_begin_norm = is_op(node, "ReduceMean") && tracer.axes_of(input_at(node, 0));
    const bool worth_trying = matters || is_rounding(node) || may_begin_norm ||
                              (!node.outputs.empty() && tracer.axes_of(node.outputs[0]));
    const Refused refused = worth_trying ? read_node(tracer, node, recurrence) : Refused("");
    if (!refused) continue;
    if (matters) timeline.refusals.push_back({.layer = node.layer, .reason = *refused});
    tracer.pass_over();
  }
  timeline.regions = std::move(tracer).regions();
  for (Region& region : timeline.regions) simplify(region, precision);
  account_for_convs(graph, timeline);
  return timeline;
}

}  // namespace wavefold
