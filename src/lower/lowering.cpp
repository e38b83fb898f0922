#include "lower/lowering.h"

#include <algorithm>
#include <numeric>

#include "graph/ops.h"
#include "htp/chips.h"
#include "htp/faults.h"
#include "htp/remedies.h"
#include "lower/methods.h"
#include "lower/padding.h"
#include "lower/pointwise.h"
#include "lower/sliding.h"
#include "lower/statistics.h"

namespace wavefold {

Index tile_length(bool columns, const Signal& signal, Precision precision) {
  return columns ? kTileHeight : tile_width(signal.grid, precision);
}

Lowering::Lowering(const Graph& graph, Builder& builder, const RegionPlan& plan)
    : graph_(graph),
      builder_(builder),
      plan_(plan),
      region_(plan.staged->region),
      precision_(plan.precision) {
  avoid_faults(builder, precision_);
}

void Lowering::enter(const Port& entry) {
  builder_.set_layer(entry.layer);
  const Signal& signal = region_.signals[entry.signal];
  const Shape shape = entry.channels_last ? Shape{signal.batch, 1, signal.length, signal.channels}
                                          : Shape{signal.batch, signal.channels, 1, signal.length};
  // The chip cannot pad booleans, so a condition is held as float zeros and ones.
  const TensorId numbers = signal.type == ElementType::Bool
                               ? builder_.cast(entry.tensor, ElementType::Float32)
                               : entry.tensor;
  values_[entry.signal] = Flat{builder_.reshape(numbers, shape), entry.channels_last};
}

void Lowering::write(Index step) {
  const Step& source = region_.steps[step];
  builder_.set_layer(source.layer);
  Site site{.step = source,
            .output = region_.signals[source.output],
            .layout = plan_.layouts[plan_.staged->stages.of_step[step]],
            .method = plan_.methods[step]};
  const Index needed = frame_length(region_, source);
  site.layout.width =
      std::max(site.layout.width, ceil_div(needed, site.layout.rows * site.layout.phases));
  Value value =
      std::visit([&](const auto& operation) { return lower(operation, site); }, source.operation);
  values_[source.output] = value;
}

TensorId Lowering::leave(const Port& exit) {
  builder_.set_layer(exit.layer);
  const bool channels_last = exit.channels_last && region_.signals[exit.signal].length > 1;
  return builder_.reshape(flat(exit.signal, channels_last).tensor, builder_.shape(exit.tensor));
}

Folded Lowering::settled(SignalId id) {
  return in_layout(id, plan_.layouts[plan_.staged->stages.of_signal[id]]);
}

TensorId Lowering::as_joined(SignalId id) {
  const Step& join = region_.steps[plan_.staged->uses.readers[id].front()];
  return flat(id, moves_channels_last(join)).tensor;
}

const Lowering::Value& Lowering::value_of(SignalId id) {
  if (!values_.contains(id)) {
    const Signal& signal = region_.signals[id];
    const Layout& layout = plan_.layouts[plan_.staged->stages.of_signal[id]];
    const ElementType type = signal.type == ElementType::Bool ? ElementType::Float32 : signal.type;
    const auto of_shape = [&](Shape shape) {
      return builder_.placeholder(type, std::move(shape), signal.grid);
    };
    if (signal.state_of >= 0) {
      values_[id] = Flat{of_shape({signal.batch, 1, signal.length, signal.channels}), true};
    } else {
      values_[id] =
          Folded{of_shape(layout.shape(signal.batch, signal.channels)), layout, signal.length};
    }
  }
  return values_[id];
}

Folded Lowering::in_layout(SignalId id, const Layout& layout) {
  if (const auto* folded = std::get_if<Folded>(&value_of(id)))
    return refold(builder_, *folded, layout);
  const Flat x = std::get<Flat>(value_of(id));
  const bool transposes_flat = plan_.transpose_entries_flat ||
                               is_slow_to_transpose_folded(element_count(builder_.shape(x.tensor)));
  return fold(builder_, with_swapped_channels(builder_, x, x.channels_last || transposes_flat),
              layout);
}

Folded Lowering::first_input(const Step& step, const Layout& layout) {
  Folded x = in_layout(step.inputs[0], layout);
  if (has_past(step)) x.past = flat(step.inputs[1], true).tensor;
  return x;
}

Folded Lowering::spread(const Folded& x, const Signal& from, Index channels) {
  Signal wide = from;
  wide.channels = channels;
  Folded joined = x;
  if (const Index copies = copies_to_pick_from(from); copies > 1)
    joined.tensor = join_channels(builder_, std::vector(copies, x), from);
  return convolve(builder_, joined, channel_picker(std::vector<Index>(channels), from), wide, {});
}

Flat Lowering::flat(SignalId id, bool channels_last) {
  const auto* folded = std::get_if<Folded>(&value_of(id));
  const Flat x = folded != nullptr
                     ? unfold(builder_, *folded, channels_last || plan_.transpose_exits_flat)
                     : std::get<Flat>(value_of(id));
  return with_swapped_channels(builder_, x, channels_last);
}

/// Whether a pad, crop or join along time runs channel-last. The step uses the order of axes that
/// its input arrives in, or else the order that its output must leave in.
bool Lowering::moves_channels_last(const Step& step) const {
  const auto input = values_.find(step.inputs[0]);
  if (input != values_.end() && std::holds_alternative<Flat>(input->second)) {
    return std::get<Flat>(input->second).channels_last;
  }
  const Uses& uses = plan_.staged->uses;
  SignalId id = step.output;
  if (const Index reader = uses.only_reader(id);
      reader >= 0 && region_.steps[reader].as<JoinTime>() != nullptr) {
    id = region_.steps[reader].output;
  }
  if (!uses.readers[id].empty()) return true;
  const bool joins_chunks = id != step.output || step.as<JoinTime>() != nullptr;
  if (joins_chunks &&
      is_slow_to_join_channels_first(plan_.staged->chunks, region_.signals[id].channels))
    return true;
  return std::ranges::find(region_.exits, id, &Port::signal)->channels_last;
}

Index Lowering::alignment(const Layout& layout, const Signal& signal) const {
  return tile_length(layout.columns, signal, precision_);
}

std::vector<Folded> Lowering::inputs_in(const Step& step, const Layout& layout) {
  std::vector<Folded> inputs;
  inputs.reserve(step.inputs.size());
  for (const SignalId id : step.inputs) inputs.push_back(in_layout(id, layout));
  return inputs;
}

Folded Lowering::for_statistics(const Step& step, const Layout& layout) {
  const Signal& input = region_.signals[step.inputs[0]];
  if (input.length == layout.capacity() || allows_tail(graph_, step, input, layout)) {
    return in_layout(step.inputs[0], layout);
  }
  Index rows = std::max(layout.rows, kTileHeight);
  while (input.length % rows != 0) --rows;
  return in_layout(step.inputs[0], {.rows = rows, .width = input.length / rows});
}

Lowering::Value Lowering::lower(const Convolve& conv, Site site) {
  const Signal& input = region_.signals[site.step.inputs[0]];
  const ConvSite where{conv, input, site.output, site.layout, precision_, has_past(site.step)};
  const MethodRow& method = usable_method(site.method, where);
  return method.write(builder_, first_input(site.step, method.input_layout(where)), where);
}

Lowering::Value Lowering::lower(const Elementwise& map, Site site) {
  const bool may_fuse = map.may_fuse && plan_.fuses_gelu;
  // A GELU must directly follow its convolution to be fused, so it keeps its input's layout, with
  // any phases from an upsampling.
  const auto* made = std::get_if<Folded>(&value_of(site.step.inputs[0]));
  if (may_fuse && made != nullptr) site.layout = made->layout;
  std::vector<Folded> inputs = inputs_in(site.step, site.layout);
  Folded& x = inputs[0];

  const Signal& input = region_.signals[site.step.inputs[0]];
  const bool runs_in_fp16 = !input.grid && !site.output.grid && precision_ == Precision::Float16;
  const bool loses_by_fusion = op_named(map.op).has(kLosesByFusion);
  if (runs_in_fp16 && loses_by_fusion && !may_fuse) x.tensor = unfused(builder_, x.tensor);
  const Node* writer = builder_.producer(x.tensor);
  const bool needs_conv = runs_in_fp16 && may_fuse && plan_.convolve_before_gelu &&
                          (writer == nullptr || !fuses_activation(*writer));
  const auto spreads = [&](SignalId id) {
    return region_.signals[id].channels != site.output.channels;
  };
  const bool copies_factor = plan_.spreads_factors && map.op == "Mul";
  for (std::size_t i = 0; copies_factor && i < inputs.size(); ++i) {
    const SignalId id = site.step.inputs[i];
    if (spreads(id)) inputs[i] = spread(inputs[i], region_.signals[id], site.output.channels);
  }
  if (copies_factor || (!needs_conv && std::ranges::none_of(site.step.inputs, spreads))) {
    Folded result = site.holding(map_elements(builder_, map, inputs, site.output));
    result.tail_is_zero = x.tail_is_zero && op_named(map.op).has(kRectifies);
    return result;
  }
  const Layout rows{site.layout.rows * site.layout.phases, site.layout.width, 1,
                    site.layout.columns};
  for (Folded& each : inputs) each = {stacked(builder_, each), rows, rows.capacity()};
  if (needs_conv) {
    std::vector<Index> channels(input.channels);
    std::iota(channels.begin(), channels.end(), 0);
    x = convolve(builder_, x, channel_picker(channels, input), input, {});
  }
  return site.holding(
      unstacked(builder_, map_elements(builder_, map, inputs, site.output), site.layout));
}

Lowering::Value Lowering::lower(const Requantize& /*requantize*/, Site site) {
  Value value = value_of(site.step.inputs[0]);
  std::visit([&](auto& x) { x.tensor = builder_.quantize(x.tensor, *site.output.grid); }, value);
  return value;
}

Lowering::Value Lowering::lower(const Affine& affine, Site site) {
  return site.holding(
      scale_and_shift(builder_, affine, in_layout(site.step.inputs[0], site.layout)));
}

Lowering::Value Lowering::lower(const SelectChannels& select, Site site) {
  return site.holding(
      select_channels(builder_, select, in_layout(site.step.inputs[0], site.layout)));
}

Lowering::Value Lowering::lower(const JoinChannels& /*join*/, Site site) {
  return site.holding(join_channels(builder_, inputs_in(site.step, site.layout), site.output));
}

Lowering::Value Lowering::lower(const Retime& retime, Site site) {
  const SignalId input = site.step.inputs[0];
  if (has_past(site.step)) {
    Layout& rows = site.layout;
    rows.width =
        std::max(rows.width, ceil_div(region_.signals[input].length, rows.rows * rows.phases));
    return delayed(builder_, first_input(site.step, rows), retime.delay, site.output.length,
                   alignment(rows, site.output));
  }
  if (const auto* x = std::get_if<Folded>(&value_of(input));
      x != nullptr && site.output.state_of >= 0) {
    return cropped(builder_, *x, Span{0, site.output.length}.shifted(-retime.delay));
  }
  const Layout layout = site.layout.unphased();
  const Uses& uses = plan_.staged->uses;
  const auto is_joined = [&](Index reader) {
    return region_.steps[reader].as<JoinTime>() != nullptr;
  };
  const bool stays_folded = std::holds_alternative<Folded>(value_of(input)) &&
                            !std::ranges::all_of(uses.readers[site.step.output], is_joined);
  if (stays_folded &&
      can_retime_in(layout, retime, region_.signals[input].length, site.output.length)) {
    return retime_folded(builder_, in_layout(input, layout), retime, site.output.length,
                         alignment(layout, site.output));
  }
  return retime_flat(builder_, flat(input, moves_channels_last(site.step)), retime,
                     site.output.length);
}

Lowering::Value Lowering::lower(const JoinTime& /*join*/, Site site) {
  Flat whole{.channels_last = moves_channels_last(site.step)};
  std::vector<TensorId> parts;
  parts.reserve(site.step.inputs.size());
  for (const SignalId id : site.step.inputs) parts.push_back(flat(id, whole.channels_last).tensor);
  whole.tensor = builder_.concat(parts, whole.time_axis(), site.output.grid);
  return whole;
}

Lowering::Value Lowering::lower(const Upsample& upsample, Site site) {
  if (upsample.interleaves) {
    // A pixel shuffle turns blocks of channels into phases, which is how phases are stored anyway.
    const TensorId x = in_layout(site.step.inputs[0], site.layout).tensor;
    site.layout.phases *= upsample.times;
    return site.holding(x);
  }
  site.layout = site.layout.unphased();
  const TensorId x = in_layout(site.step.inputs[0], site.layout).tensor;
  site.layout.phases = upsample.times;
  return site.holding(builder_.concat(std::vector(upsample.times, x), 1));
}

Lowering::Value Lowering::lower(const MaxPool& pool, Site site) {
  site.layout.phases *= pool.taps.stride;
  return max_pool(builder_, in_layout(site.step.inputs[0], site.layout.unphased()), pool,
                  site.output);
}

Lowering::Value Lowering::lower(const AcrossChannels& across, Site site) {
  const TensorId x = stacked(builder_, in_layout(site.step.inputs[0], site.layout));
  return site.holding(
      unstacked(builder_, across_channels(builder_, across, x, site.output), site.layout));
}

Lowering::Value Lowering::lower(const NormalizeTime& norm, Site site) {
  const Folded x = for_statistics(site.step, site.layout);
  site.layout = x.layout;
  return site.holding(
      normalize_time(builder_, norm, x, site.output, alignment(x.layout, site.output), precision_));
}

Lowering::Value Lowering::lower(const ReduceTime& reduce, Site site) {
  const Folded x = for_statistics(site.step, site.layout);
  const TensorId statistic =
      reduce_time(builder_, reduce, x, site.output, alignment(x.layout, site.output));

  return Flat{statistic};
}

Lowering::Value Lowering::lower(const PerFrame& /*frame*/, Site site) {
  throw std::logic_error(site.step.layer + " has no layout");
}

Lowering::Value Lowering::lower(const Recur& /*recur*/, Site site) {
  throw std::logic_error("the recurrent layer " + site.step.layer + " has no layout");
}

}  // namespace wavefold
