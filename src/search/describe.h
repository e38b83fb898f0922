// Plans as data for the caller, and in words.
#pragma once

#include "lower/layout.h"

namespace wavefold {

/// The stages of the regions that are rewritten.
std::vector<StagePlan> stages_of(const RegionPlans& plan);

/// A line for each stage.
std::vector<std::string> describe(const RegionPlans& plan);

RegionReport report_of(const Graph& graph, const RegionPlan& plan);

/// A Rejection that blames `stage` or, if no stage is given, the whole region.
Rejection rejection_of(const Graph& graph, const RegionPlan& plan, const Objection& objection,
                       std::optional<Index> stage = std::nullopt);

}  // namespace wavefold
