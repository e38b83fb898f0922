// Runs a model that has no mask in windows. The first window begins with the signal and the last
// ends with it, so that the model's own padding falls at the signal's edges.
#include <numeric>
#include <utility>

#include "tensors.h"
#include "text.h"
#include "timeline.h"

namespace wavefold::runtime {
namespace {

using Hops = std::map<std::string, Index>;

[[noreturn]] void refuse_windows() {
  throw InputError(
      "the model's metadata 'wavefold.windows' is damaged; optimize the original again");
}

Index times(Index a, Index b) {
  if (a > INT32_MAX / b) refuse_windows();
  return a * b;
}

/// Lengthens the step until `known` moves by a whole number of hops, and records that `other` moves
/// by the same number of its own hops.
void relate(Hops& hops, const std::string& known, Index hop, const std::string& other,
            Index other_hop) {
  const Index factor = hop / std::gcd(hop, hops.at(known));
  for (auto& [name, samples] : hops) samples = times(samples, factor);
  hops.emplace(other, times(hops.at(known) / hop, other_hop));
}

/// Each tensor's samples in one step, which is the least shift that moves every tensor by whole
/// hops.
Hops hops_of(const std::vector<Window>& windows) {
  if (windows.empty()) refuse_windows();
  Hops hops{{windows.front().input, 1}};
  for (std::size_t round = 0; round < windows.size(); ++round) {
    for (const Window& w : windows) {
      if (w.input_hop < 1 || w.output_hop < 1) refuse_windows();
      if (hops.contains(w.input)) {
        relate(hops, w.input, w.input_hop, w.output, w.output_hop);
      } else if (hops.contains(w.output)) {
        relate(hops, w.output, w.output_hop, w.input, w.input_hop);
      }
    }
  }
  for (const Window& window : windows) {
    if (hops.contains(window.input)) continue;
    throw InputError("the model has unrelated time axes; cut it with --outputs");
  }
  return hops;
}

Index window_of(const Signal& signal) { return signal.shape[signal.axis]; }

std::vector<Signal> signals_among(const std::vector<Port>& ports, const Hops& axes,
                                  const Hops& hops) {
  std::vector<Signal> signals;
  for (const Port& port : ports) {
    if (!axes.contains(port.name)) continue;
    const Index axis = axes.at(port.name);
    const Shape shape = port.shape.value_or(Shape());
    if (axis < 0 || axis >= std::ssize(shape) || shape[axis] < 0) refuse_windows();
    signals.push_back(
        {.name = port.name, .axis = axis, .per_hop = hops.at(port.name), .shape = shape});
  }
  return signals;
}

}  // namespace

struct WindowedModel::State {
  std::unique_ptr<Session> session;
  Names input_names;
  std::vector<Signal> inputs;
  std::vector<Signal> outputs;
  std::string inexact_because;
  // Away from the signal's edges, a window's output is exact from step `first` up to step `last`.
  Index first = 0;
  Index last = kEndless;

  /// The start, in steps, of the window that ends with the signal. Negative for a short signal.
  Index last_shift(const Tensors& feeds, bool exact) const {
    std::vector<Index> shifts;
    for (const Signal& signal : inputs) {
      const Shape& shape = feeds.at(signal.name).shape;
      if (shape.size() != signal.shape.size() ||
          with_size(shape, signal.axis, window_of(signal)) != signal.shape) {
        throw InputError(in_quotes(signal.name) + " is " + text_of(shape) + "; give " +
                         text_of(signal.shape) + " with axis " + std::to_string(signal.axis) +
                         " of any length");
      }
      const Index beyond = shape[signal.axis] - window_of(signal);
      shifts.push_back(ceil_div(beyond, signal.per_hop));
      if (const Index lacking = shifts.back() * signal.per_hop - beyond; lacking > 0 && exact) {
        throw InputError("no window can end where " + in_quotes(signal.name) + " does; trim " +
                         std::to_string(signal.per_hop - lacking) + " samples from it, add " +
                         std::to_string(lacking) + ", or pass exact=False");
      }
    }
    if (std::count(shifts.begin(), shifts.end(), shifts.front()) != std::ssize(shifts)) {
      throw InputError("the inputs cover different spans of time; give them the same one");
    }
    return shifts.front();
  }

  /// Where the windows start.
  std::vector<Index> shifts_to(Index end, bool exact) const {
    const Index useful = last - first;
    if (end > 0 && useful < 1) {
      throw InputError("the model's window is no longer than its context; use a longer --shape");
    }
    if (end < 0 && useful + end < 0 && exact) {
      throw InputError(
          "the signal is shorter than the model's left and right context together; "
          "lengthen it, or pass exact=False");
    }
    if (end < 0) return {0, end};
    std::vector<Index> shifts;
    for (Index shift = 0; shift < end; shift += useful) shifts.push_back(shift);
    shifts.push_back(end);
    return shifts;
  }
};

WindowedModel::WindowedModel(std::unique_ptr<Session> session, const std::vector<Window>& windows,
                             const std::vector<Port>& inputs, const std::vector<Port>& outputs)
    : state_(std::make_shared<State>(State{std::move(session), names_of(inputs)})) {
  Hops axes;
  for (const Window& window : windows) axes[window.input] = window.input_axis;
  for (const Window& window : windows) axes[window.output] = window.output_axis;
  Names timeless = names_of(outputs);
  std::erase_if(timeless, [&](const std::string& name) { return axes.contains(name); });
  if (!timeless.empty()) {
    throw InputError("the model records no hop and context for " + listed(timeless) +
                     "; use one that `wavefold optimize` wrote, whose outputs all vary along time");
  }
  const Hops hops = hops_of(windows);
  State& state = *state_;
  state.inputs = signals_among(inputs, axes, hops);
  state.outputs = signals_among(outputs, axes, hops);
  for (const Window& window : windows) {
    const auto input = std::find_if(state.inputs.begin(), state.inputs.end(),
                                    [&](const Signal& s) { return s.name == window.input; });
    if (input == state.inputs.end()) refuse_windows();
    if (state.inexact_because.empty()) state.inexact_because = window.inexact_because;
    state.first = std::max(state.first, ceil_div(window.left_context, input->per_hop));
    state.last =
        std::min(state.last, floor_div(window_of(*input) - window.right_context, input->per_hop));
  }
  for (const Signal& output : state.outputs) {
    state.last = std::min(state.last, window_of(output) / output.per_hop);
  }
}

Tensors WindowedModel::run(const Tensors& feeds, bool exact) {
  const State& state = *state_;
  require_feeds(state.input_names, feeds);
  Tensors window_feeds;
  for (const std::string& name : state.input_names) {
    check_bytes(name, feeds.at(name));
    if (!contains(names_of(state.inputs), name)) window_feeds[name] = feeds.at(name);
  }
  if (exact && !state.inexact_because.empty()) {
    throw InputError("windows are inexact: " + state.inexact_because + "; pass exact=False");
  }
  const Index end = state.last_shift(feeds, exact);
  const auto total_of = [&](const Signal& out) { return window_of(out) + end * out.per_hop; };
  for (const Signal& output : state.outputs) {
    if (total_of(output) > 0) continue;
    throw InputError("the signal is too short to give any output; lengthen it");
  }

  std::vector<Tensors> pieces;
  Hops done;
  for (const Index shift : state.shifts_to(end, exact)) {
    for (const Signal& in : state.inputs) {
      window_feeds[in.name] =
          stretch(feeds.at(in.name), in.axis, shift * in.per_hop, window_of(in));
    }
    Tensors outputs = state.session->run(window_feeds);
    Tensors& piece = pieces.emplace_back();
    for (const Signal& out : state.outputs) {
      const Index from = done[out.name];
      const Index trusted = std::max(from, (std::min(shift, end) + state.last) * out.per_hop);
      done[out.name] = shift == end ? total_of(out) : std::min(trusted, total_of(out));
      const Tensor window = take(outputs, out.name);
      if (window.shape.size() != out.shape.size()) refuse_windows();
      piece[out.name] =
          stretch(window, out.axis, from - shift * out.per_hop, done[out.name] - from);
    }
  }
  return joined(state.outputs, std::move(pieces));
}

}  // namespace wavefold::runtime
