// Signals that move together in hops, and the fixed-shape pieces that compute them.
// docs/runtime.md defines each field.
#pragma once

#include <array>

#include "wavefold/runtime.h"

namespace wavefold::runtime {

/// A length of centuries of audio that is still far from overflow. It also stands for the length of
/// a stream that has not ended.
inline constexpr Index kEndless = Index{1} << 56;

/// Stages of {add, divide, multiply}.
using Law = std::vector<std::array<Index, 3>>;

/// The signal's length for this clock length, limited to kEndless.
Index length_by(const Law& law, Index clock_length);

struct Signal {
  std::string name;
  Index axis = 0;
  Index per_hop = 1;
  Law length;
  Type type = Type::kFloat32;  ///< Known, with the shape, for inputs and for a stream's outputs.
  Shape shape;

  /// The signal as a port whose time axis has any length.
  Port port() const;
};

struct Timeline {
  std::size_t clock = 0;  ///< An index into `inputs`.
  Index hop = 1;
  std::optional<Index> remainder;
  Index shortest = 0;
  Index empty_below = 0;  ///< The original gives nothing for a signal that is shorter than this.
  std::vector<Signal> inputs;
  std::vector<Signal> outputs;
};

/// Why inputs of these lengths cannot give an exact result, or nothing.
std::string why_inexact(const Timeline& timeline, const std::vector<Index>& lengths);

struct Span {
  Index begin = 0;
  Index size = 0;
};

struct Carried {
  std::string input;
  std::string output;
  Type type = Type::kFloat32;
  Shape shape;
};

struct Piece {
  std::string file;
  Index hops = 1;
  std::map<std::string, Span> spans;
  std::string mask;  ///< The name of the mask input. Empty if the piece has no mask.
  Span mask_span;
  std::optional<std::array<Index, 2>> inside;
  std::optional<Index> longest;
  std::vector<Carried> state;

  /// Whether the runtime makes this input, as a signal, the mask or state.
  bool is_fed(const Timeline& timeline, const std::string& input) const;
};

/// Where a piece runs.
struct Place {
  Index hop = 0;
  Index clock_length = kEndless;
  Index origin = 0;  ///< The hop at which the tensors that hold the signals begin.
};

/// Puts the piece's spans of `signals`, and its mask, into `feeds`.
void feed(const Timeline& timeline, const Piece& piece, const Place& place, const Tensors& signals,
          Tensors& feeds);

/// Takes the samples from `first` up to `end` of a signal out of what the piece gave.
void keep(const Signal& signal, const Piece& piece, const Place& place, Index first, Index end,
          const Tensors& outputs, Tensor& kept);

/// Runs a stream's piece step after step, and carries its state. Only its first step allocates.
class Stepper {
 public:
  Stepper(const Timeline& timeline, const Piece& piece);

  Index hop() const { return hop_; }
  void restart() { hop_ = 0; }
  /// The number of steps until every output has reached its length.
  Index steps_left(Index clock_length) const;
  /// How many valid samples of `output` come from `steps` steps, starting at `hop`.
  Index samples_in(const Signal& output, Index hop, Index steps, Index clock_length) const;
  /// Runs one step, and returns its valid samples. `feeds` holds the inputs that are not signals.
  const Tensors& step(Session& session, const Tensors& signals, Index origin, Index clock_length,
                      Tensors& feeds);

 private:
  Index reached(const Signal& output, Index hop) const;

  const Timeline* timeline_;
  const Piece* piece_;
  Index hop_ = 0;
  Tensors outputs_;
  Tensors real_;
};

/// Each output, with no samples.
Tensors no_samples(const Timeline& timeline);

/// Joins each signal's pieces. Any other tensor comes from the first piece.
Tensors joined(const std::vector<Signal>& signals, std::vector<Tensors> pieces);

}  // namespace wavefold::runtime
