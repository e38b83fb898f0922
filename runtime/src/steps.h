// Runs one step of a package, piece by piece.
#pragma once

#include "formats.h"
#include "opening.h"

namespace wavefold::runtime {

/// What a step needs in order to run. Everything referred to here must outlive the step's run.
struct Workplace {
  const Manifest* manifest = nullptr;
  const Tensors* pool = nullptr;
  Report* report = nullptr;
  std::function<const Opened&(const Part&)> open;
};

/// Starts a run that yields the step's outputs in one or more pieces. A piece can be empty only if
/// it is the only piece.
std::unique_ptr<Package::Run> start_step(const Step& step, const Workplace& workplace);

}  // namespace wavefold::runtime
