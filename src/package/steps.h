// Turns the networks of a split model into a package's steps, and optimizes their pieces.
#pragma once

#include "package/split.h"

namespace wavefold {

/// The calls of the CPU's parts and, between them, each NPU part in the pieces that suit it.
std::vector<PackageStep> steps_for(const Split& split, const OpenModel& model, const Demand& demand,
                                   const PackageOptions& how, const Options& options);

/// The longest length to test, as a multiple of the length that was read. It is enough for a few of
/// each step's longest pieces.
double longest_trial(const std::vector<PackageStep>& steps, const Graph& graph);

/// The lengths that nearly fill each piece of fixed length, as multiples of the length that was
/// read.
std::vector<double> filling_trials(const std::vector<PackageStep>& steps, const Graph& graph);

/// Optimizes the pieces of the steps that lie ahead of a rounding, or else of the other steps. The
/// call with `ahead_of_roundings` true must come first.
void optimize_pieces(std::vector<PackageStep>& steps, bool ahead_of_roundings,
                     const PackageOptions& how, const Options& options);

}  // namespace wavefold
