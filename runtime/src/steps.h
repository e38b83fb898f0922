// Runs one step of a package, piece by piece.
#pragma once

#include "formats.h"
#include "opening.h"

namespace wavefold::runtime {

/// What a step runs on. All of it must outlive the step's run.
struct Workplace {
  const Manifest* manifest = nullptr;
  const Tensors* pool = nullptr;
  Report* report = nullptr;
  std::function<const Opened&(const Part&)> open;
};

/// Gives the step's outputs in one piece or more. Only a sole piece can be without samples.
std::unique_ptr<Package::Run> start_step(const Step& step, const Workplace& workplace);

}  // namespace wavefold::runtime
