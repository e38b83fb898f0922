// Tensors whose sizes all follow from one length, and which are padded to a piece's longer length.
// docs/runtime.md defines each field.
#pragma once

#include "timeline.h"

namespace wavefold::runtime {

struct PaddedTensor {
  std::string name;
  Type type = Type::kFloat32;
  Shape fixed;                ///< -1 on each axis that has a law.
  std::map<Index, Law> laws;  ///< By axis.

  Shape shape_at(Index clock_length) const;
};

struct Padding {
  std::string clock;  ///< Empty if every size is fixed.
  Index axis = 0;
  Index shortest = 0;
  std::vector<PaddedTensor> inputs;
  std::vector<PaddedTensor> masks;
  std::vector<PaddedTensor> outputs;

  Index clock_length(const Tensors& pool) const;
  /// Why no piece, of any length, could give an exact result. Empty if a piece can.
  std::string why_inexact(const Tensors& pool) const;
  /// Runs the piece that was compiled for the length `padded`.
  Tensors run(Session& piece, Index padded, const Tensors& pool) const;
};

}  // namespace wavefold::runtime
