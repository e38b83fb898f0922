#include "stream/piece.h"

#include <algorithm>

#include "graph/ops.h"
#include "graph/validate.h"
#include "lower/pointwise.h"
#include "stream/masks.h"
#include "stream/spans.h"
#include "stream/spelling.h"
#include "stream/state.h"

namespace wavefold {
namespace {

constexpr Index kTime = 3;

enum class Kind : std::uint8_t { Stream, MaskedWindow, InnerWindow, Whole };

/// The permutation from [N, C, bins, T] to the axes of a terminal with bins or, with `is_back`, the
/// inverse permutation.
Shape order_of(const Terminal& terminal, bool is_back) {
  if (terminal.channels_last) return is_back ? kChannelsLast : kChannelsFirst;
  return {0, 1, 3, 2};
}

/// A signal as [N, C, bins, T].
struct Value {
  TensorId tensor = kNoTensor;
  Span span;
  bool is_clean = false;  ///< The tensor is zero outside the signal.
  Index key = -1;         ///< Identifies the value across both passes. The mask input has -1.
};

/// How much state and mask the steps need. That is known only once every step is written, but the
/// inputs come first, so a piece is written in two passes.
struct Needs {
  std::map<Index, Index> pasts;  ///< By a Value's key.
  Span mask;
};

class PieceWriter {
 public:
  PieceWriter(const Network& network, Kind kind, const Spans& spans, Needs& needs)
      : network_(network),
        region_(network.region),
        kind_(kind),
        spans_(spans),
        needs_(needs),
        piece_{.graph = network.beside},
        graph_(piece_.graph),
        builder_(graph_, marked_names(graph_)),
        values_(spans.size()) {}

  Piece write() && {
    for (const Terminal& input : network_.inputs) enter(input);
    for (const Step& step : region_.steps) write(step);
    for (const Terminal& output : network_.outputs) leave(output);
    graph_.inputs.insert(graph_.inputs.begin(), signal_inputs_.begin(), signal_inputs_.end());
    for (const auto& [input, output] : states_) {
      const std::string name = "state_" + std::to_string(piece_.state.size());
      piece_.state.push_back({name, "next_" + name});
      graph_.tensors[input].name = name;
      graph_.inputs.push_back(input);
      add_output(output, "next_" + name);
    }
    remove_dead_nodes(graph_);
    return std::move(piece_);
  }

 private:
  [[nodiscard]] PieceSignal described(const Terminal& terminal) const {
    return {network_.source->tensors[terminal.tensor].name, terminal.time_axis,
            network_.timing.per_hop[terminal.signal], network_.timing.laws[terminal.signal],
            spans_[terminal.signal]};
  }

  [[nodiscard]] Shape shape_at(const Terminal& terminal) const {
    Shape shape = *network_.source->tensors[terminal.tensor].shape;
    shape[terminal.time_axis] = spans_[terminal.signal].size();
    return shape;
  }

  void enter(const Terminal& input) {
    const Signal& signal = region_.signals[input.signal];
    const Span span = spans_[input.signal];
    Tensor& tensor = graph_.tensors[input.tensor];
    tensor = {.name = tensor.name, .type = tensor.type, .shape = shape_at(input)};
    builder_.set_layer(tensor.name);
    const bool is_stored = signal.grid && tensor.type == signal.grid->stored;
    if (std::ranges::count(signal_inputs_, input.tensor) == 0) {
      signal_inputs_.push_back(input.tensor);
      piece_.inputs.push_back(described(input));
    }
    const ElementType type = is_float(signal.type) ? signal.type : ElementType::Float32;
    TensorId x = is_stored ? builder_.convert("DequantizeLinear", input.tensor, *signal.grid, type)
                           : builder_.cast(input.tensor, type);
    if (signal.grid && !is_stored) x = builder_.quantize(x, *signal.grid);
    if (signal.bins > 1 && input.bins_last) {
      const Shape own = input.channels_last
                            ? Shape{signal.batch, span.size(), signal.channels, signal.bins}
                            : Shape{signal.batch, signal.channels, span.size(), signal.bins};
      x = builder_.transpose(builder_.reshape(x, own), order_of(input, true));
    } else {
      x = builder_.reshape(x, input.channels_last
                                  ? Shape{signal.batch, 1, span.size(), signal.channels}
                                  : Shape{signal.batch, signal.channels, signal.bins, span.size()});
      x = with_channels(builder_, {x, input.channels_last}, false).tensor;
    }
    values_[input.signal] = {x, span, !is_stored, Index{2} * input.signal};
  }

  void add_output(TensorId id, const std::string& name) {
    const Links links(graph_);
    if (links.producer[id] < 0 || links.is_output[id])
      id = builder_.compute({.op = "Identity", .inputs = {id}}, builder_.shape(id));
    graph_.tensors[id].name = name;
    graph_.outputs.push_back(id);
  }

  void leave(const Terminal& output) {
    piece_.outputs.push_back(described(output));
    const std::string& name = piece_.outputs.back().name;
    builder_.set_layer(name);
    const TensorId held = values_[output.signal].tensor;
    const TensorId turned = region_.signals[output.signal].bins > 1 && output.bins_last
                                ? builder_.transpose(held, order_of(output, false))
                                : with_channels(builder_, {held}, output.channels_last).tensor;
    const TensorId y = builder_.reshape(turned, shape_at(output));
    const ElementType type = builder_.type(output.tensor);
    const auto grid = builder_.quantization(y);
    graph_.tensors[output.tensor].name += " (whole)";
    add_output(grid && grid->stored == type ? builder_.stored(y) : builder_.cast(y, type), name);
  }

  /// Returns `x` preceded by the signal's previous `past` samples, which come in as state.
  Value with_state(Value x, Index past) {
    const auto [joined, is_new] = joined_.try_emplace({x.key, past});
    if (is_new) {
      Shape shape = builder_.shape(x.tensor);
      shape[kTime] = past;
      const auto grid = builder_.quantization(x.tensor);
      const TensorId state = builder_.placeholder(builder_.type(x.tensor), shape, std::nullopt);
      joined->second =
          builder_.concat({grid ? builder_.quantize(state, *grid) : state, x.tensor}, kTime);
      states_.emplace_back(
          state, builder_.slice(joined->second, kTime, x.span.size(), x.span.size() + past));
    }
    x.tensor = joined->second;
    x.span.begin -= past;
    return x;
  }

  /// Returns the samples of `x` in `wanted`. In a stream, earlier samples than `x` holds come from
  /// state. Any other missing samples are zeros.
  TensorId view(Value x, Span wanted) {
    if (kind_ == Kind::Stream && wanted.begin < x.span.begin) {
      Index& past = needs_.pasts[x.key];
      past = std::max(past, x.span.begin - wanted.begin);
      x = with_state(x, past);
    }
    Span kept{std::max(wanted.begin, x.span.begin), std::min(wanted.end, x.span.end)};
    if (kept.size() <= 0) kept = x.span;
    const Span whole = kept.with(wanted);
    const auto cut = [&](TensorId id, Span held, Span part) {
      return builder_.slice(id, kTime, part.begin - held.begin, part.end - held.begin);
    };
    return cut(builder_.pad(cut(x.tensor, x.span, kept), kTime, kept.begin - whole.begin,
                            whole.end - kept.end),
               whole, wanted);
  }

  TensorId mask(SignalId id, Span span, const MaskTerms& terms = inside_signal()) {
    const TensorId like = values_[id].tensor;
    const std::string layer = builder_.layer();
    builder_.set_layer(std::string(kMaskInput));
    const auto grid = grid_for_masks(builder_.quantization(like));
    const MaskFilter filter = mask_filter(network_.timing, id, span, terms, grid);
    const Span read = conv_input(filter.conv.taps, {0, filter.outputs});
    needs_.mask = needs_.mask.with(read);
    if (mask_input_ == kNoTensor) {
      piece_.mask = kind_ == Kind::Stream ? spans_[network_.timing.clock] : needs_.mask;
      mask_input_ = builder_.placeholder(ElementType::Float32, {1, 2, piece_.mask->size()}, {});
      graph_.tensors[mask_input_].name = kMaskInput;
      signal_inputs_.push_back(mask_input_);
    }
    const auto [known, is_new] =
        mask_forms_.try_emplace({builder_.type(like), grid ? grid->stored : ElementType::Unknown},
                                -1 - std::ssize(mask_forms_));
    TensorId rows = builder_.cast(mask_input_, builder_.type(like));
    if (grid) rows = builder_.quantize(rows, *grid);
    rows = builder_.reshape(rows, {1, 2, 1, piece_.mask->size()});
    const TensorId blocks =
        spell_conv(builder_, filter.conv, view({rows, *piece_.mask, true, known->second}, read),
                   {0, filter.outputs}, grid);
    const TensorId samples = interleaved(builder_, blocks, builder_.size(blocks, 1));
    builder_.set_layer(layer);
    return builder_.slice(samples, kTime, 0, span.size());
  }

  /// x where the mask is 1, and elsewhere `fill`. Unlike multiplying by the mask, a Where also
  /// removes an infinity.
  TensorId selected(TensorId mask, TensorId x, TensorId fill) {
    const TensorId half = builder_.constant(float_weights({0.5F}, {}), builder_.type(x));
    return builder_.where(builder_.less(half, mask), x, fill);
  }

  Value cleaned(SignalId id) {
    const Value& x = values_[id];
    if (x.is_clean || kind_ == Kind::InnerWindow) return x;
    return {binary(builder_, "Mul", x.tensor, mask(id, x.span), builder_.quantization(x.tensor)),
            x.span, true, x.key + 1};
  }

  /// The step's input, zeroed outside the signal if the step may read those samples as its padding.
  Value padded_input(const Step& step) {
    const SignalId id = step.inputs[0];
    const Taps taps = taps_of(step);
    const Span read = samples_read(taps, {0, region_.signals[step.output].length});
    const bool may_hold_start = kind_ == Kind::MaskedWindow || values_[id].span.begin < 0;
    const Index slack = taps.stride > 1 && !network_.timing.remainder ? taps.slack.value_or(0) : 0;
    const bool pads =
        (read.begin < 0 && may_hold_start) || read.end + slack > region_.signals[id].length;
    return pads ? cleaned(id) : values_[id];
  }

  void write(const Step& step) {
    builder_.set_layer(step.layer);
    Value y{.span = spans_[step.output], .key = Index{2} * step.output};
    y.tensor = std::visit([&](const auto& operation) { return spell(operation, step, y); },
                          step.operation);
    values_[step.output] = y;
    if (may_leave_its_domain(step) && kind_ != Kind::InnerWindow &&
        !builder_.quantization(y.tensor)) {
      values_[step.output].tensor =
          selected(mask(step.output, y.span), y.tensor, builder_.zero_like(y.tensor));
      values_[step.output].is_clean = true;
    }
  }

  std::vector<Folded> aligned_inputs(const Step& step) {
    const Span span = spans_[step.output];
    std::vector<Folded> inputs;
    inputs.reserve(step.inputs.size());
    for (const SignalId id : step.inputs)
      inputs.push_back({view(values_[id], span), {.width = span.size()}, span.size()});
    return inputs;
  }

  [[nodiscard]] const Signal& output_of(const Step& step) const {
    return region_.signals[step.output];
  }

  TensorId spell(const Convolve& conv, const Step& step, Value& y) {
    const TensorId x = view(padded_input(step), conv_input(conv.taps, y.span));
    return spell_conv(builder_, conv, x, y.span, output_of(step).grid);
  }

  TensorId spell(const Elementwise& map, const Step& step, Value& y) {
    const auto is_clean = [&](SignalId id) { return values_[id].is_clean; };
    y.is_clean = (map.op == "Mul" || op_named(map.op).has(kRectifies)) &&
                 std::ranges::any_of(step.inputs, is_clean);
    return map_elements(builder_, map, aligned_inputs(step), output_of(step));
  }

  TensorId spell(const Requantize& /*requantize*/, const Step& step, Value& /*y*/) {
    return builder_.quantize(aligned_inputs(step)[0].tensor, *output_of(step).grid);
  }

  TensorId spell(const Affine& affine, const Step& step, Value& /*y*/) {
    return scale_and_shift(builder_, affine, aligned_inputs(step)[0]);
  }

  TensorId spell(const SelectChannels& select, const Step& step, Value& y) {
    y.is_clean = values_[step.inputs[0]].is_clean;
    return select_channels(builder_, select, aligned_inputs(step)[0]);
  }

  TensorId spell(const JoinChannels& /*join*/, const Step& step, Value& /*y*/) {
    return join_channels(builder_, aligned_inputs(step), output_of(step));
  }

  TensorId spell(const AcrossChannels& across, const Step& step, Value& /*y*/) {
    return across_channels(builder_, across, aligned_inputs(step)[0].tensor, output_of(step));
  }

  TensorId spell(const Retime& retime, const Step& step, Value& y) {
    const SignalId id = step.inputs[0];
    const Span at = y.span.shifted(-retime.delay);
    const Index before = std::max<Index>(retime.delay, 0);
    const Index after = std::max<Index>(padding_after(region_, step), 0);
    if (kind_ == Kind::InnerWindow || before + after == 0) return view(values_[id], at);
    if (kind_ == Kind::Whole && after == 0) {
      const TensorId x = view(values_[id], {at.begin + before, at.end});
      return builder_.pad(x, kTime, before, 0, retime.mode, retime.value);
    }
    if (retime.value != kNoTensor)
      return selected(mask(id, at), view(values_[id], at), retime.value);
    const Value x = padded_input(step);
    TensorId sum = view(x, at);
    if (retime.mode == "constant") return sum;
    const Index distance = retime.mode == "reflect" ? 2 : 1;
    const auto& grid = output_of(step).grid;
    for (Index by = -after; by <= before; ++by) {
      if (by == 0) continue;
      const TensorId there = mask(id, at, by > 0 ? ahead_of_start(by) : past_last_sample(-by));
      const TensorId copy =
          binary(builder_, "Mul", view(x, at.shifted(distance * by)), there, grid);
      sum = binary(builder_, "Add", sum, copy, grid);
    }
    return sum;
  }

  TensorId spell(const Upsample& upsample, const Step& step, Value& y) {
    const Span read = samples_read(taps_of(step), y.span);
    TensorId x = view(values_[step.inputs[0]], read);
    if (!upsample.interleaves) x = builder_.concat(std::vector(upsample.times, x), 1);
    y.is_clean = values_[step.inputs[0]].is_clean;
    const Span kept = y.span.shifted(-read.begin * upsample.times);
    return builder_.slice(interleaved(builder_, x, upsample.times), kTime, kept.begin, kept.end);
  }

  TensorId spell(const MaxPool& pool, const Step& step, Value& y) {
    const Taps& taps = pool.taps;
    const Signal& output = output_of(step);
    return builder_.compute({.op = "MaxPool",
                             .inputs = {view(values_[step.inputs[0]], samples_read(taps, y.span))},
                             .attributes = {{"kernel_shape", Shape{1, taps.count}},
                                            {"dilations", Shape{1, taps.step}},
                                            {"strides", Shape{1, taps.stride}}}},
                            {output.batch, output.channels, output.bins, y.span.size()},
                            output.grid);
  }

  TensorId spell(const PerFrame& frame, const Step& step, Value& y) {
    std::vector<TensorId> inputs;
    inputs.reserve(step.inputs.size());
    for (const SignalId id : step.inputs) inputs.push_back(view(values_[id], y.span));
    return frame.write(builder_, inputs);
  }

  TensorId spell(const NormalizeTime& norm, const Step& step, Value& y) {
    const SignalId id = step.inputs[0];
    return masked_norm(builder_, norm, values_[id].tensor, cleaned(id).tensor, mask(id, y.span));
  }

  TensorId spell(const Recur& recur, const Step& step, Value& y) {
    const SignalId id = step.inputs[0];
    const bool starts_late = y.span.begin < 0;
    TensorId x = view(starts_late ? cleaned(id) : values_[id], y.span);
    const ElementType type = builder_.type(x);
    std::vector<TensorId> parameters = recur.parameters;
    if (starts_late) {
      x = builder_.concat({x, mask(id, y.span)}, 1);
      parameters.clear();
      for (const Weights& weights : resting_recurrence(builder_, recur))
        parameters.push_back(builder_.constant(weights, type));
    }
    const Index length = y.span.size();
    const Index hidden = output_of(step).channels;
    x = builder_.reshape(with_channels(builder_, {x}, true).tensor,
                         {length, 1, builder_.size(x, 1)});
    Node node{
        .op = recur.op, .inputs = {x}, .attributes = recur.attributes, .origin = recur.origin};
    node.inputs.insert(node.inputs.end(), parameters.begin(), parameters.end());
    node.inputs.resize(5, kNoTensor);
    std::vector<TensorId> following;
    for (Index count = recur.op == "LSTM" ? 2 : 1; count > 0; --count) {
      node.inputs.push_back(builder_.placeholder(type, {1, 1, hidden}, {}));
      following.push_back(builder_.placeholder(type, {1, 1, hidden}, {}));
      states_.emplace_back(node.inputs.back(), following.back());
    }
    const TensorId sequence = builder_.compute(std::move(node), {length, 1, 1, hidden});
    std::ranges::copy(following, std::back_inserter(graph_.nodes.back().outputs));
    const TensorId flat = builder_.reshape(sequence, {1, 1, length, hidden});
    const TensorId result = with_channels(builder_, {flat, true}, false).tensor;
    return output_of(step).grid ? builder_.quantize(result, *output_of(step).grid) : result;
  }

  template <typename Other>
  static TensorId spell(const Other& /*operation*/, const Step& step, Value& /*y*/) {
    throw std::logic_error(step.layer + " needs the whole signal");
  }

  const Network& network_;
  const Region& region_;
  Kind kind_;
  const Spans& spans_;
  Needs& needs_;
  Piece piece_;
  Graph& graph_;
  Builder builder_;
  std::vector<Value> values_;
  std::vector<TensorId> signal_inputs_;
  TensorId mask_input_ = kNoTensor;
  std::map<std::pair<ElementType, ElementType>, Index> mask_forms_;
  std::map<std::pair<Index, Index>, TensorId> joined_;
  std::vector<std::pair<TensorId, TensorId>> states_;
};

Piece written(const Network& network, Kind kind, const Spans& spans, Index hops) {
  Needs needs;
  PieceWriter(network, kind, spans, needs).write();
  Piece piece = PieceWriter(network, kind, spans, needs).write();
  piece.hops = hops;
  return piece;
}

}  // namespace

Piece stream_piece(const Network& network, Index step) {
  const Index hop = network.timing.hop;
  const Index fastest = std::ranges::max(network.timing.per_hop);
  if (step < 1 || step / hop > kMaxTensorElements / fastest)
    throw InputError("--step is " + std::to_string(step) +
                     "; give a count of input samples, such as " + std::to_string(16 * hop));
  if (step % hop != 0) {
    const Index below = step / hop * hop;
    throw InputError("a step of " + std::to_string(step) +
                     " does not fit the model's strides, which repeat every " +
                     std::to_string(hop) + " samples; use --step " +
                     (below > 0 ? std::to_string(below) + " or " : "") +
                     std::to_string(below + hop));
  }
  Piece piece = written(network, Kind::Stream, stream_spans(network, step / hop), step / hop);
  piece.state = repack_state(piece.graph, piece.state, network.will_be_quantized);
  return piece;
}

Index delay_of(const Network& network, const Piece& stream) {
  Index delay = 0;
  for (const PieceSignal& output : stream.outputs)
    delay = std::max(delay, ceil_div(-output.span.begin * network.timing.hop, output.per_hop));
  return delay;
}

Piece window_piece(const Network& network, Index hops, bool has_mask) {
  const Spans spans = window_spans(network, hops);
  Piece masked = written(network, Kind::MaskedWindow, spans, hops);
  if (has_mask || !masked.mask) return masked;
  Piece inner = written(network, Kind::InnerWindow, spans, hops);
  inner.inside = masked.mask;
  return inner;
}

Piece whole_piece(const Network& network, Index longest) {
  Piece piece = written(network, Kind::Whole, whole_spans(network, longest),
                        ceil_div(longest, network.timing.hop));
  piece.longest = longest;
  return piece;
}

}  // namespace wavefold
