#include "timeline.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "tensors.h"
#include "text.h"

namespace wavefold::runtime {
namespace {

Tensor mask_of(Index first, Index size, Index length) {
  Tensor mask = zeros(Type::kFloat32, {1, 2, size});
  constexpr float kOne = 1;
  for (Index j = std::max<Index>(-first, 0); j < size; ++j) {
    const Index row = first + j < length ? 0 : 1;
    std::memcpy(&mask.bytes[(row * size + j) * sizeof kOne], &kOne, sizeof kOne);
  }
  return mask;
}

std::string has_samples(const Signal& signal, Index length) {
  return in_quotes(signal.name) + " has " + std::to_string(length) + " samples";
}

}  // namespace

Index length_by(const Law& law, Index clock_length) {
  Index length = clock_length;
  for (const auto& [add, divide, multiply] : law) {
    length = floor_div(length + add, divide);
    if (std::abs(length) > kEndless / multiply) return length > 0 ? kEndless : 0;
    length *= multiply;
  }
  return std::max<Index>(length, 0);
}

Port Signal::port() const { return {name, type, with_size(shape, axis, -1)}; }

std::string why_inexact(const Timeline& timeline, const std::vector<Index>& lengths) {
  const Index length = lengths[timeline.clock];
  const std::string clock = has_samples(timeline.inputs[timeline.clock], length);
  Index next = std::max(length, timeline.shortest);
  if (timeline.remainder) {
    next += (*timeline.remainder - next % timeline.hop + timeline.hop) % timeline.hop;
  }
  if (next > length) {
    const std::string why =
        length < timeline.shortest
            ? ", but the model needs " + std::to_string(timeline.shortest) + " or more"
            : ", which does not fit the hop of " + std::to_string(timeline.hop);
    return clock + why + "; add " + std::to_string(next - length);
  }
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    const Index wanted = length_by(timeline.inputs[i].length, length);
    if (lengths[i] == wanted) continue;
    return clock + ", so " + in_quotes(timeline.inputs[i].name) + " needs " +
           std::to_string(wanted) + " and has " + std::to_string(lengths[i]) +
           (lengths[i] < wanted ? "; add " : "; that is too many by ") +
           std::to_string(std::abs(wanted - lengths[i]));
  }
  return {};
}

bool Piece::is_fed(const Timeline& timeline, const std::string& input) const {
  return input == mask || (spans.contains(input) && contains(names_of(timeline.inputs), input)) ||
         std::any_of(state.begin(), state.end(),
                     [&](const Carried& carried) { return carried.input == input; });
}

void feed(const Timeline& timeline, const Piece& piece, const Place& place, const Tensors& signals,
          Tensors& feeds) {
  for (const Signal& signal : timeline.inputs) {
    if (!piece.spans.contains(signal.name)) continue;
    const Span span = piece.spans.at(signal.name);
    const Index start = (place.hop - place.origin) * signal.per_hop + span.begin;
    feeds[signal.name] = stretch(signals.at(signal.name), signal.axis, start, span.size);
  }
  if (piece.mask.empty()) return;
  feeds[piece.mask] = mask_of(place.hop * timeline.hop + piece.mask_span.begin,
                              piece.mask_span.size, place.clock_length);
}

Tensor keep(const Signal& signal, const Piece& piece, const Place& place, Index first, Index end,
            Tensors& outputs) {
  const Tensor tensor = take(outputs, signal.name);
  const Span span = piece.spans.at(signal.name);
  const Index start = first - place.hop * signal.per_hop - span.begin;
  const Index size = std::max<Index>(end - first, 0);
  if (signal.axis >= std::ssize(tensor.shape) || tensor.shape[signal.axis] != span.size ||
      (size > 0 && (start < 0 || start + size > span.size))) {
    throw InputError("the output " + in_quotes(signal.name) + " is " + text_of(tensor.shape) +
                     ", which does not match its recorded span; make the model again");
  }
  return stretch(tensor, signal.axis, start, size);
}

Stepper::Stepper(const Timeline& timeline, const Piece& piece)
    : timeline_(&timeline), piece_(&piece) {}

Index Stepper::reached(const Signal& output, Index hop) const {
  return std::max<Index>(hop * output.per_hop + piece_->spans.at(output.name).begin, 0);
}

bool Stepper::is_done(Index clock_length) const {
  return std::all_of(timeline_->outputs.begin(), timeline_->outputs.end(), [&](const Signal& out) {
    return reached(out, hop_) >= length_by(out.length, clock_length);
  });
}

Tensors Stepper::step(Session& session, const Tensors& signals, Index origin, Index clock_length,
                      Tensors& feeds) {
  const Place place{hop_, clock_length, origin};
  feed(*timeline_, *piece_, place, signals, feeds);
  if (hop_ == 0) {
    for (const Carried& state : piece_->state) feeds[state.input] = zeros(state.type, state.shape);
  }
  Tensors outputs = session.run(feeds);
  hop_ += piece_->hops;
  // Copied, not moved, since one tensor may be both state and an output.
  for (const Carried& state : piece_->state) {
    feeds[state.input] = outputs[state.output] = take(outputs, state.output);
  }
  Tensors real;
  for (const Signal& signal : timeline_->outputs) {
    const Index end = std::min(reached(signal, hop_), length_by(signal.length, clock_length));
    real[signal.name] = keep(signal, *piece_, place, reached(signal, place.hop), end, outputs);
  }
  return real;
}

Tensors no_samples(const Timeline& timeline) {
  Tensors outputs;
  for (const Signal& signal : timeline.outputs) {
    outputs[signal.name] = zeros(signal.type, with_size(signal.shape, signal.axis, 0));
  }
  return outputs;
}

Tensors joined(const std::vector<Signal>& signals, std::vector<Tensors> pieces) {
  Tensors& whole = pieces.front();
  for (const Signal& signal : signals) {
    if (!whole.contains(signal.name)) continue;
    std::vector<Tensor> stretches;
    stretches.reserve(pieces.size());
    for (Tensors& piece : pieces) stretches.push_back(std::move(piece.at(signal.name)));
    whole[signal.name] = joined(std::move(stretches), signal.axis);
  }
  return std::move(whole);
}

}  // namespace wavefold::runtime
