// What a plan must pass to be the result: the known faults, the compiler, and the caller's check.
#pragma once

#include "search/problem.h"

namespace wavefold {

class Checks {
 public:
  Checks(const Problem& problem, const std::vector<MovedAxes>& moved, Deadline& deadline,
         const Options& options)
      : problem_(problem), moved_(moved), deadline_(deadline), options_(options) {}

  /// None if the plan passes. Each plan is checked once.
  std::optional<Objection> objection_to(const Plan& plan);
  /// The plan's time for ranking, by the compiler if it gives estimates and else by the cost model.
  [[nodiscard]] double time_of(const Plan& plan) const;
  /// The fastest among `plan` and the plans that have passed. If `plan` has failed, any plan that
  /// has passed beats it.
  [[nodiscard]] Plan best_that_passed(Plan plan) const;

  [[nodiscard]] std::size_t count() const { return verdicts_.size(); }
  [[nodiscard]] bool is_out_of_time() const { return is_out_of_time_; }
  /// Whether the model as given has failed a check, so that even a slower plan is a gain.
  [[nodiscard]] bool original_fails() const { return original_fails_; }

 private:
  std::optional<Objection> check(const Plan& plan);
  [[nodiscard]] std::optional<Objection> compiler_objection(
      const std::shared_ptr<const Graph>& graph, const Target& target,
      const std::string& name) const;

  const Problem& problem_;
  const std::vector<MovedAxes>& moved_;
  Deadline& deadline_;
  const Options& options_;
  std::vector<std::pair<Plan, std::optional<Objection>>> verdicts_;
  bool original_fails_ = false;
  bool is_out_of_time_ = false;
};

}  // namespace wavefold
