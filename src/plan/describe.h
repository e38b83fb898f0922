// Plans in words.
#pragma once

#include "lower/layout.h"

namespace wavefold {

/// A line for each stage.
std::vector<std::string> describe(const RegionPlan& plan);

std::vector<std::string> describe(const Plan& plan);

RegionReport report_of(const Graph& graph, const RegionPlan& plan);

std::string describe_progress(std::size_t trials, const Estimate& best, const Target& estimator);

}  // namespace wavefold
