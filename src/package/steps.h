// Turns the networks of a split model into a package's steps, and optimizes their pieces.
#pragma once

#include "package/split.h"

namespace wavefold {

/// The calls of the CPU's parts and, between them, each network in the pieces that suit it.
std::vector<PackageStep> steps_for(const Split& split, const OpenGraph& model,
                                   const PackageOptions& how, const Options& options);

/// As a multiple of the length that was read: enough for a few of each step's longest pieces.
double longest_trial(const std::vector<PackageStep>& steps, const Graph& graph);

void optimize_pieces(std::vector<PackageStep>& steps, const PackageOptions& how,
                     const Options& options);

}  // namespace wavefold
