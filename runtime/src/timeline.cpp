#include "timeline.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "tensors.h"
#include "text.h"

namespace wavefold::runtime {
namespace {

void set_mask(Tensor& mask, Index first, Index size, Index length) {
  mask.type = Type::kFloat32;
  mask.shape = {1, 2, size};
  fill_with_zeros(mask);
  constexpr float kOne = 1;
  for (Index j = std::max<Index>(-first, 0); j < size; ++j) {
    const Index row = first + j < length ? 0 : 1;
    std::memcpy(&mask.bytes[(row * size + j) * sizeof kOne], &kOne, sizeof kOne);
  }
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
    set_stretch(feeds[signal.name], signals.at(signal.name), signal.axis, start, span.size);
  }
  if (piece.mask.empty()) return;
  set_mask(feeds[piece.mask], place.hop * timeline.hop + piece.mask_span.begin,
           piece.mask_span.size, place.clock_length);
}

void keep(const Signal& signal, const Piece& piece, const Place& place, Index first, Index end,
          const Tensors& outputs, Tensor& kept) {
  const Tensor& tensor = output_in(outputs, signal.name);
  const Span span = piece.spans.at(signal.name);
  const Index start = first - place.hop * signal.per_hop - span.begin;
  const Index size = std::max<Index>(end - first, 0);
  if (signal.axis >= std::ssize(tensor.shape) || tensor.shape[signal.axis] != span.size ||
      (size > 0 && (start < 0 || start + size > span.size))) {
    throw InputError("the output " + in_quotes(signal.name) + " is " + text_of(tensor.shape) +
                     ", which does not match its recorded span; make the model again");
  }
  kept.bytes.reserve(tensor.bytes.size());  // A stream's later steps keep more than its first.
  set_stretch(kept, tensor, signal.axis, start, size);
}

Stepper::Stepper(const Timeline& timeline, const Piece& piece)
    : timeline_(&timeline), piece_(&piece) {}

Index Stepper::reached(const Signal& output, Index hop) const {
  return std::max<Index>(hop * output.per_hop + piece_->spans.at(output.name).begin, 0);
}

Index Stepper::steps_left(Index clock_length) const {
  Index most = 0;
  for (const Signal& output : timeline_->outputs) {
    const Index length = length_by(output.length, clock_length);
    if (reached(output, hop_) >= length) continue;
    const Span span = piece_->spans.at(output.name);
    most = std::max(most, ceil_div(length - span.begin - hop_ * output.per_hop, span.size));
  }
  return most;
}

Index Stepper::samples_in(const Signal& output, Index hop, Index steps, Index clock_length) const {
  const Index end = reached(output, hop + steps * piece_->hops);
  return std::max<Index>(
      std::min(end, length_by(output.length, clock_length)) - reached(output, hop), 0);
}

const Tensors& Stepper::step(Session& session, const Tensors& signals, Index origin,
                             Index clock_length, Tensors& feeds) {
  const Place place{hop_, clock_length, origin};
  feed(*timeline_, *piece_, place, signals, feeds);
  if (hop_ == 0) {
    for (const Carried& state : piece_->state) {
      Tensor& past = feeds[state.input];
      past.type = state.type;
      past.shape = state.shape;
      fill_with_zeros(past);
    }
  }
  session.run_into(feeds, outputs_);
  for (const Carried& state : piece_->state) feeds[state.input] = output_in(outputs_, state.output);
  for (const Signal& signal : timeline_->outputs) {
    const Index first = reached(signal, hop_);
    const Index end = first + samples_in(signal, hop_, 1, clock_length);
    keep(signal, *piece_, place, first, end, outputs_, real_[signal.name]);
  }
  hop_ += piece_->hops;
  return real_;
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
