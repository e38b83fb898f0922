#include <utility>

#include "formats.h"
#include "tensors.h"

namespace wavefold::runtime {

struct Stream::State {
  std::unique_ptr<Session> session;
  StreamFormat format;
  std::vector<Port> inputs;
  bool knows_inputs = false;
  Names whole_inputs;

  Stepper stepper{format.timeline, format.piece};
  Tensors feeds;    ///< The state, and the inputs that are not signals.
  Tensors waiting;  ///< Each signal from the stepper's hop on.

  State(std::unique_ptr<Session> opened, std::string_view metadata)
      : session(std::move(opened)), format(read_stream_format(metadata)) {}

  void reset() {
    stepper = Stepper(format.timeline, format.piece);
    for (const Signal& signal : format.timeline.inputs) {
      waiting[signal.name] = zeros(signal.type, with_size(signal.shape, signal.axis, 0));
    }
  }

  std::vector<Index> lengths() const {
    std::vector<Index> lengths;
    lengths.reserve(format.timeline.inputs.size());
    for (const Signal& signal : format.timeline.inputs) {
      lengths.push_back(stepper.hop() * signal.per_hop +
                        waiting.at(signal.name).shape[signal.axis]);
    }
    return lengths;
  }

  /// Changes nothing unless all of `given` is right.
  void accept(Tensors given) {
    std::vector<Port> ports = inputs;
    for (const auto& [name, tensor] : given) {
      const bool is_new = !contains(names_of(ports), name);
      if (is_new && !knows_inputs && !format.piece.is_fed(format.timeline, name)) {
        ports.push_back({name, tensor.type});
      }
    }
    check_feeds(ports, given);
    Names needed = whole_inputs;
    std::erase_if(needed, [&](const std::string& name) { return feeds.contains(name); });
    require_feeds(needed, given);
    append(std::move(given));
  }

  /// A failure here or in `advance`, even for want of memory, loses samples, so it ends the signal.
  void append(Tensors given) try {
    for (const Signal& signal : format.timeline.inputs) {
      if (!given.contains(signal.name)) continue;
      std::vector<Tensor> both;
      both.push_back(std::move(waiting[signal.name]));
      both.push_back(take(given, signal.name));
      waiting[signal.name] = joined(std::move(both), signal.axis);
    }
    for (auto& [name, tensor] : given) feeds[name] = std::move(tensor);
  } catch (...) {
    reset();
    throw;
  }

  /// Steps while `goes_on`, and drops the samples that were used.
  Tensors advance(Index clock_length, const std::function<bool()>& goes_on) try {
    const Index origin = stepper.hop();
    std::vector<Tensors> pieces;
    while (goes_on()) {
      pieces.push_back(stepper.step(*session, waiting, origin, clock_length, feeds));
    }
    if (pieces.empty()) return no_samples(format.timeline);
    for (const Signal& signal : format.timeline.inputs) {
      Tensor& rest = waiting[signal.name];
      const Index used = (stepper.hop() - origin) * signal.per_hop;
      rest = stretch(rest, signal.axis, used, std::max<Index>(rest.shape[signal.axis] - used, 0));
    }
    return joined(format.timeline.outputs, std::move(pieces));
  } catch (...) {
    reset();
    throw;
  }
};

Stream::Stream(std::unique_ptr<Session> session, std::string_view metadata,
               const std::optional<std::vector<Port>>& inputs)
    : state_(std::make_unique<State>(std::move(session), metadata)) {
  const StreamFormat& format = state_->format;
  for (const Signal& signal : format.timeline.inputs) state_->inputs.push_back(signal.port());
  state_->knows_inputs = inputs.has_value();
  for (const Port& port : inputs.value_or(std::vector<Port>())) {
    if (format.piece.is_fed(format.timeline, port.name)) continue;
    state_->inputs.push_back(port);
    state_->whole_inputs.push_back(port.name);
  }
  reset();
}

Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

Tensors Stream::push(Tensors feeds) {
  state_->accept(std::move(feeds));
  const StreamFormat& format = state_->format;
  const std::vector<Index> lengths = state_->lengths();
  Index hops = kEndless;
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    hops = std::min(hops, lengths[i] / format.timeline.inputs[i].per_hop);
  }
  return state_->advance(kEndless,
                         [&] { return state_->stepper.hop() + format.piece.hops <= hops; });
}

Tensors Stream::flush() {
  const Timeline& timeline = state_->format.timeline;
  const std::vector<Index> lengths = state_->lengths();
  const Index length = lengths[timeline.clock];
  Tensors rest = no_samples(timeline);
  // Off the hop, a model that pads by its length may give something below `empty_below`.
  const bool is_off_hop = timeline.remainder && length % timeline.hop != *timeline.remainder;
  if (length > 0 && (length >= timeline.empty_below || is_off_hop)) {
    const std::string why = why_inexact(timeline, lengths);
    if (!why.empty()) throw InputError("the stream cannot end here: " + why);
    rest = state_->advance(length, [&] { return !state_->stepper.is_done(length); });
  }
  reset();
  return rest;
}

void Stream::reset() { state_->reset(); }
Index Stream::step() const { return state_->format.step; }
Index Stream::delay() const { return state_->format.delay; }
const std::vector<Port>& Stream::inputs() const { return state_->inputs; }
Names Stream::outputs() const { return names_of(state_->format.timeline.outputs); }

Names Stream::session_outputs() const {
  Names names = outputs();
  for (const Carried& state : state_->format.piece.state) {
    if (!contains(names, state.output)) names.push_back(state.output);
  }
  return names;
}

}  // namespace wavefold::runtime
