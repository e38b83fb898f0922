// Writes a region's steps as ops, in the layouts of a plan.
#pragma once

#include <unordered_map>

#include "lower/folding.h"

namespace wavefold {

class Lowering {
 public:
  Lowering(const Graph& graph, Builder& builder, const RegionPlan& plan);

  void enter(const Port& entry);
  /// Writes one step. An input that was neither entered nor written becomes a placeholder in its
  /// stage's layout, so that part of a region can be lowered to learn its cost.
  void write(Index step);
  /// The signal in the shape of the port's tensor.
  TensorId leave(const Port& exit);
  /// The signal in its stage's layout.
  Folded settled(SignalId id);
  /// The samples that a chunk keeps, in the form in which the step that joins the chunks reads
  /// them.
  TensorId as_joined(SignalId id);

 private:
  using Value = std::variant<Flat, Folded>;

  const Value& value_of(SignalId id);
  Folded in_layout(SignalId id, const Layout& layout);
  /// The step's first input, with its past.
  Folded first_input(const Step& step, const Layout& layout);
  Folded spread(const Folded& x, const Signal& from, Index channels);
  Flat flat(SignalId id, bool channels_last);
  [[nodiscard]] bool moves_channels_last(const Step& step) const;
  [[nodiscard]] Index alignment(const Layout& layout, const Signal& signal) const;
  std::vector<Folded> inputs_in(const Step& step, const Layout& layout);
  Folded for_statistics(const Step& step, const Layout& layout);

  struct Site {
    const Step& step;
    const Signal& output;
    Layout layout;
    Method method;

    [[nodiscard]] Folded holding(TensorId tensor) const { return {tensor, layout, output.length}; }
  };
  Value lower(const Convolve& conv, Site site);
  Value lower(const Elementwise& map, Site site);
  Value lower(const Requantize& requantize, Site site);
  Value lower(const Affine& affine, Site site);
  Value lower(const SelectChannels& select, Site site);
  Value lower(const JoinChannels& join, Site site);
  Value lower(const Retime& retime, Site site);
  Value lower(const JoinTime& join, Site site);
  Value lower(const Upsample& upsample, Site site);
  Value lower(const MaxPool& pool, Site site);
  Value lower(const AcrossChannels& across, Site site);
  Value lower(const NormalizeTime& norm, Site site);
  Value lower(const ReduceTime& reduce, Site site);
  static Value lower(const Recur& recur, Site site);
  static Value lower(const PerFrame& frame, Site site);

  const Graph& graph_;
  Builder& builder_;
  const RegionPlan& plan_;
  const Region& region_;
  Precision precision_;
  std::unordered_map<SignalId, Value> values_;
};

/// The size of a tile along a layout's time axis.
Index tile_length(bool columns, const Signal& signal, Precision precision);

}  // namespace wavefold
