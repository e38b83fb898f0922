#include "steps.h"

#include <utility>

#include "counted.h"
#include "cover.h"
#include "tensors.h"
#include "text.h"

namespace wavefold::runtime {
namespace {

class StepRun : public Package::Run {
 public:
  StepRun(const Step& step, const Workplace& workplace, Index clock_length)
      : step_(step), timeline_(step.timeline), workplace_(workplace), length_(clock_length) {}

 protected:
  Counted counted(const std::string& file) const {
    return {workplace_.open(workplace_.manifest->parts.at(file)), *workplace_.report};
  }

  Tensors whole_inputs(const Piece& piece) const {
    Tensors feeds;
    for (const std::string& name : workplace_.manifest->parts.at(piece.file).inputs) {
      if (!piece.is_fed(timeline_, name)) feeds[name] = workplace_.pool->at(name);
    }
    return feeds;
  }

  /// Runs a piece at `hop`, and keeps what lies in the hops from `first` up to `end`.
  Tensors run_piece(const Piece& piece, Index hop, Index first, Index end) const {
    const Place place{hop, length_};
    Tensors feeds = whole_inputs(piece);
    feed(timeline_, piece, place, *workplace_.pool, feeds);
    const Tensors outputs = counted(piece.file).run(feeds);
    Tensors kept;
    for (const Signal& signal : timeline_.outputs) {
      const Index stop = std::min(end * signal.per_hop, length_by(signal.length, length_));
      keep(signal, piece, place, first * signal.per_hop, stop, outputs, kept[signal.name]);
    }
    return kept;
  }

  Index total_hops() const {
    Index total = 0;
    for (const Signal& signal : timeline_.outputs) {
      total = std::max(total, ceil_div(length_by(signal.length, length_), signal.per_hop));
    }
    return total;
  }

  const Step& step_;
  const Timeline& timeline_;
  const Workplace& workplace_;
  Index length_;
  bool has_begun_ = false;
};

class WholeRun : public StepRun {
 public:
  using StepRun::StepRun;

  std::optional<Tensors> next() override {
    if (std::exchange(has_begun_, true)) return std::nullopt;
    const Part& part = workplace_.manifest->parts.at(*step_.whole);
    Tensors feeds;
    for (const std::string& name : part.inputs) feeds[name] = workplace_.pool->at(name);
    Tensors outputs = counted(part.file).run(feeds);
    Tensors kept;
    for (const std::string& name : part.outputs) kept[name] = take(outputs, name);
    return kept;
  }
};

const Piece* piece_for(const Step& step, Index clock_length) {
  for (const Piece& piece : step.pieces) {
    if (clock_length <= *piece.longest) return &piece;
  }
  return nullptr;
}

class LengthsRun : public StepRun {
 public:
  using StepRun::StepRun;

  std::optional<Tensors> next() override {
    if (std::exchange(has_begun_, true)) return std::nullopt;
    return run_piece(*piece_for(step_, length_), 0, 0, total_hops());
  }
};

class PaddedRun : public StepRun {
 public:
  using StepRun::StepRun;

  std::optional<Tensors> next() override {
    if (std::exchange(has_begun_, true)) return std::nullopt;
    const Piece& piece = *piece_for(step_, length_);
    Counted session = counted(piece.file);
    return step_.padding.run(session, *piece.longest, *workplace_.pool);
  }
};

class WindowsRun : public StepRun {
 public:
  using StepRun::StepRun;

  std::optional<Tensors> next() override {
    if (!std::exchange(has_begun_, true)) return run_window(step_.pieces.front(), 0);
    if (done_ >= total_hops()) return std::nullopt;
    // The cover is planned after the first window, so that the first output does not wait for it.
    if (cover_.empty()) cover_ = cheapest_cover(candidates(), done_, total_hops());
    Windows& windows = cover_[at_];
    const Piece& piece = step_.pieces[windows.candidate];
    if (--windows.count == 0) ++at_;
    return run_window(piece, std::exchange(windows.hop, windows.hop + piece.hops));
  }

 private:
  Tensors run_window(const Piece& piece, Index hop) {
    const Index first = std::exchange(done_, hop + piece.hops);
    return run_piece(piece, hop, first, done_);
  }

  std::vector<Candidate> candidates() const {
    std::vector<Candidate> candidates;
    for (const Piece& piece : step_.pieces) {
      const std::optional<double> estimate = workplace_.manifest->parts.at(piece.file).estimate_us;
      Candidate candidate{piece.hops, estimate.value_or(piece.hops), 0, kEndless};
      if (piece.inside) {
        const auto [first, end] = *piece.inside;
        candidate.earliest = std::max<Index>(ceil_div(-first, timeline_.hop), 0);
        candidate.latest = floor_div(length_ - end, timeline_.hop);
      }
      candidates.push_back(candidate);
    }
    return candidates;
  }

  Index done_ = 0;
  std::vector<Windows> cover_;
  std::size_t at_ = 0;
};

class StreamRun : public StepRun {
 public:
  using StepRun::StepRun;

  std::optional<Tensors> next() override {
    const bool is_first = !std::exchange(has_begun_, true);
    Counted session = counted(step_.pieces.front().file);
    while (stepper_.steps_left(length_) > 0) {
      Tensors piece = stepper_.step(session, *workplace_.pool, 0, length_, feeds_);
      const auto has_samples = [](const auto& output) { return !output.second.bytes.empty(); };
      if (std::any_of(piece.begin(), piece.end(), has_samples)) return piece;
    }
    return is_first ? std::optional(no_samples(timeline_)) : std::nullopt;
  }

 private:
  Stepper stepper_{timeline_, step_.pieces.front()};
  Tensors feeds_ = whole_inputs(step_.pieces.front());
};

Index length_in(const Tensors& pool, const Signal& signal) {
  return pool.at(signal.name).shape[signal.axis];
}

std::string why_too_long(const Step& step, const std::string& clock, Index length) {
  Index longest = 0;
  for (const Piece& piece : step.pieces) longest = std::max(longest, *piece.longest);
  return in_quotes(clock) + " has " + std::to_string(length) +
         " samples, and the longest part takes " + std::to_string(longest);
}

std::string why_not_in_pieces(const Step& step, const Tensors& pool) {
  if (step.kind == Step::Kind::kPadded) {
    const Index length = step.padding.clock_length(pool);
    return piece_for(step, length) == nullptr ? why_too_long(step, step.padding.clock, length)
                                              : step.padding.why_inexact(pool);
  }
  const Timeline& timeline = step.timeline;
  std::vector<Index> lengths;
  for (const Signal& signal : timeline.inputs) {
    if (std::string why = misfit(signal.port(), pool.at(signal.name)); !why.empty()) return why;
    lengths.push_back(length_in(pool, signal));
  }
  const Index length = lengths[timeline.clock];
  if (step.kind == Step::Kind::kLengths && piece_for(step, length) == nullptr) {
    return why_too_long(step, timeline.inputs[timeline.clock].name, length);
  }
  return why_inexact(timeline, lengths);
}

}  // namespace

std::unique_ptr<Package::Run> start_step(const Step& step, const Workplace& workplace) {
  if (step.kind == Step::Kind::kCall) return std::make_unique<WholeRun>(step, workplace, 0);
  if (const std::string why = why_not_in_pieces(step, *workplace.pool); !why.empty()) {
    if (!step.whole) {
      throw InputError("the package has no part for this input: " + why +
                       (workplace.manifest->is_slim
                            ? ". Make it with a higher --max-length, or without --slim"
                            : ""));
    }
    report_fallback(*workplace.report, why);
    return std::make_unique<WholeRun>(step, workplace, 0);
  }
  if (step.kind == Step::Kind::kPadded) {
    return std::make_unique<PaddedRun>(step, workplace, step.padding.clock_length(*workplace.pool));
  }
  const Index length = length_in(*workplace.pool, step.timeline.inputs[step.timeline.clock]);
  if (step.kind == Step::Kind::kWindows) {
    return std::make_unique<WindowsRun>(step, workplace, length);
  }
  if (step.kind == Step::Kind::kLengths) {
    return std::make_unique<LengthsRun>(step, workplace, length);
  }
  return std::make_unique<StreamRun>(step, workplace, length);
}

}  // namespace wavefold::runtime
