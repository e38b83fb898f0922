#include <utility>

#include "counted.h"
#include "formats.h"
#include "tensors.h"
#include "text.h"

namespace wavefold::runtime {
namespace {

Opened as_stream(Opened opened) {
  if (!opened.info.stream_metadata.empty()) return opened;
  throw InputError(in_quotes(opened.file) +
                   " is not a stream; make one of it with `wavefold stream`");
}

Opened as_given(std::unique_ptr<Session> session, std::string_view metadata,
                const std::optional<std::vector<Port>>& inputs) {
  SessionInfo info = session->session_info();
  info.stream_metadata = metadata;
  info.inputs = inputs;
  return {"stream", std::move(session), std::move(info)};
}

}  // namespace

/// Every tensor here keeps its memory from one push to the next.
struct Stream::State {
  Opened opened;
  StreamFormat format = read_stream_format(opened.info.stream_metadata);
  std::vector<Port> inputs;
  Names whole_inputs;
  Report report;

  Stepper stepper{format.timeline, format.piece};
  Tensors feeds;    ///< The state, and the inputs that are not signals.
  Tensors waiting;  ///< Each input signal's unprocessed samples, from the stepper's hop on.
  Tensors ready;    ///< What the last push or flush gave.

  explicit State(Opened model) : opened(std::move(model)) {
    for (const Signal& signal : format.timeline.inputs) inputs.push_back(signal.port());
    for (const Port& port : opened.info.inputs.value_or(std::vector<Port>())) {
      if (format.piece.is_fed(format.timeline, port.name)) continue;
      inputs.push_back(port);
      whole_inputs.push_back(port.name);
    }
    report.calls[opened.file] = report.calls_to_first_output[opened.file] = 0;
    report.microseconds[opened.file] = 0;
    report_place(report, opened);
    if (!opened.why_on_cpu.empty()) report_fallback(report, opened.why_on_cpu);
    reset();
  }

  void reset() {
    stepper.restart();
    empty_each(format.timeline.inputs, waiting);
  }

  static void empty_each(const std::vector<Signal>& signals, Tensors& tensors) {
    for (const Signal& signal : signals) {
      set_zeros(tensors[signal.name], signal.type, signal.shape, signal.axis, 0);
    }
  }

  Index samples_in_a_step(const Signal& signal) const { return format.piece.hops * signal.per_hop; }
  Index samples_waiting(const Signal& signal) const {
    return waiting.at(signal.name).shape[signal.axis];
  }

  /// The ports to check feeds against when the model's inputs are unknown: any feed is accepted,
  /// unless the runtime makes that input itself.
  std::vector<Port> ports_for(std::span<const TensorView> given) const {
    std::vector<Port> ports = inputs;
    for (const TensorView& feed : given) {
      const std::string name(feed.name);
      if (find_named(ports, name) == nullptr && !format.piece.is_fed(format.timeline, name)) {
        ports.push_back({name, feed.type});
      }
    }
    return ports;
  }

  const Tensors& push(std::span<const TensorView> given, const std::vector<Port>& ports) {
    check_feeds(ports, given);
    Names missing;
    for (const std::string& name : whole_inputs) {
      if (!feeds.contains(name) && find_named(given, name) == nullptr) missing.push_back(name);
    }
    require_feeds(missing, {});
    return ending_on_failure([&] {
      const Index most_steps = accept(given, ports);
      empty_each(format.timeline.outputs, ready);
      for (const Signal& out : format.timeline.outputs) {
        reserve_samples(ready[out.name], out.axis, most_steps * samples_in_a_step(out));
      }
      Index steps = kEndless;
      for (const Signal& in : format.timeline.inputs) {
        steps = std::min(steps, samples_waiting(in) / samples_in_a_step(in));
      }
      advance(steps, kEndless);
    });
  }

  /// Runs `action`, and resets the stream if it throws, since any failure loses samples, even
  /// running out of memory.
  template <class Action>
  const Tensors& ending_on_failure(const Action& action) try {
    action();
    return ready;
  } catch (...) {
    reset();
    throw;
  }

  /// Stores the feeds. Returns the most steps that a push of this size can trigger, however many
  /// samples were left over from earlier pushes.
  Index accept(std::span<const TensorView> given, const std::vector<Port>& ports) {
    Index most_steps = 0;
    for (const TensorView& feed : given) {
      if (const Signal* signal = find_named(format.timeline.inputs, feed.name)) {
        const Index most = feed.shape[signal->axis] + samples_in_a_step(*signal);
        reserve_samples(waiting[signal->name], signal->axis, most);
        append_samples(waiting[signal->name], signal->axis, feed);
        most_steps = std::max(most_steps, most / samples_in_a_step(*signal));
      } else {
        Tensor& kept = feeds[find_named(ports, feed.name)->name];
        kept.bytes.assign(feed.bytes.begin(), feed.bytes.end());
        kept.shape.assign(feed.shape.begin(), feed.shape.end());
        kept.type = feed.type;
      }
    }
    return most_steps;
  }

  /// Fills `ready`, and drops the samples that were used.
  void advance(Index steps, Index clock_length) {
    Counted session(opened, report);
    const Index origin = stepper.hop();
    for (Index step = 0; step < steps; ++step) {
      const Tensors& piece = stepper.step(session, waiting, origin, clock_length, feeds);
      for (const Signal& out : format.timeline.outputs) {
        const Tensor& own = piece.at(out.name);
        if (step == 0) {
          const Index size = stepper.samples_in(out, origin, steps, clock_length);
          set_zeros(ready[out.name], own.type, own.shape, out.axis, size);
        }
        const Index at = stepper.samples_in(out, origin, step, clock_length);
        place_samples(ready[out.name], out.axis, at, own);
        Index& first = report.calls_to_first_output[opened.file];
        if (first == 0 && !own.bytes.empty()) first = report.calls[opened.file];
      }
    }
    for (const Signal& in : format.timeline.inputs) {
      drop_first_samples(waiting[in.name], in.axis, steps * samples_in_a_step(in));
    }
  }

  const Tensors& flush() {
    const Timeline& timeline = format.timeline;
    std::vector<Index> lengths;
    lengths.reserve(timeline.inputs.size());
    for (const Signal& signal : timeline.inputs) {
      lengths.push_back(stepper.hop() * signal.per_hop + samples_waiting(signal));
    }
    const Index length = lengths[timeline.clock];
    // A model whose padding depends on its length may give output even below `empty_below`, if the
    // length's remainder differs from the timeline's.
    const bool is_off_hop = timeline.remainder && length % timeline.hop != *timeline.remainder;
    const bool has_rest = length > 0 && (length >= timeline.empty_below || is_off_hop);
    if (const std::string why = has_rest ? why_inexact(timeline, lengths) : ""; !why.empty()) {
      throw InputError("the stream cannot end here: " + why);
    }
    return ending_on_failure([&] {
      empty_each(timeline.outputs, ready);
      if (has_rest) advance(stepper.steps_left(length), length);
      reset();
    });
  }
};

Stream::Stream(std::unique_ptr<Session> session, std::string_view metadata,
               const std::optional<std::vector<Port>>& inputs)
    : state_(std::make_unique<State>(as_given(std::move(session), metadata, inputs))) {}

Stream::Stream(const std::filesystem::path& model, const SessionFactory& factory)
    : state_(std::make_unique<State>(as_stream(open_alone(model, factory)))) {}

Stream::Stream(const std::string& name, const Reader& reader, const SessionFactory& factory)
    : state_(std::make_unique<State>(as_stream(open_alone(name, reader, factory)))) {}

Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

const Tensors& Stream::push_borrowed(std::span<const TensorView> feeds) {
  const auto is_known = [&](const TensorView& feed) { return find_named(inputs(), feed.name); };
  if (state_->opened.info.inputs || std::all_of(feeds.begin(), feeds.end(), is_known)) {
    return state_->push(feeds, inputs());
  }
  return state_->push(feeds, state_->ports_for(feeds));
}

const Tensors& Stream::flush_borrowed() { return state_->flush(); }

Tensors Stream::push(const Tensors& feeds) {
  push_borrowed(views_of(feeds));
  return std::exchange(state_->ready, {});
}

Tensors Stream::flush() {
  flush_borrowed();
  return std::exchange(state_->ready, {});
}

void Stream::reset() { state_->reset(); }
Report Stream::report() const { return state_->report; }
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
