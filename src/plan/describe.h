// Plans as data for the caller, and in words.
#pragma once

#include "lower/layout.h"

namespace wavefold {

/// Of the regions that are rewritten.
std::vector<StagePlan> stages_of(const Plan& plan);

/// A line for each stage.
std::vector<std::string> describe(const Plan& plan);

RegionReport report_of(const Graph& graph, const RegionPlan& plan);

/// Blames the stage, or with none the whole region.
Rejection rejection_of(const Graph& graph, const RegionPlan& plan, const Objection& objection,
                       std::optional<Index> stage = std::nullopt);

/// `where` names a part of the model, or is empty.
std::string describe_progress(const std::string& where, std::size_t trials, std::size_t most,
                              const Estimate& best, const Target& estimator);

}  // namespace wavefold
