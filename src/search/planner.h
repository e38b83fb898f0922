// Proposes plans for a region, by the cost model alone.
#pragma once

#include "lower/lowering.h"

namespace wavefold {

/// Convolutions of one shape in one stage get the same method.
using ConvClasses = std::vector<std::vector<Index>>;

struct Proposal {
  RegionPlan plan;
  double cost = 0;
};

class Planner {
 public:
  Planner(const Graph& graph, Target estimator, Precision precision,
          const std::vector<StagePlan>& same_weights_as);

  /// Good plans that differ in their chunks or rows, the cheapest first.
  std::vector<Proposal> propose(const Region& region);

  /// The layouts worth trying for a stage, given those of its neighbours.
  std::vector<Layout> layouts_for(const RegionPlan& plan, Index stage);
  /// Changes a stage's layout, and picks its convolutions' methods again.
  void set_layout(RegionPlan& plan, Index stage, const Layout& layout);
  const ConvClasses& conv_classes(const RegionPlan& plan, Index stage);

  /// The modelled cost of the stage's own steps, and of the changes of layout on the way in and
  /// out.
  double stage_cost(const RegionPlan& plan, Index stage);
  /// The modelled cost of one step with the plan's method, including a GELU that follows the step.
  double step_cost(const RegionPlan& plan, Index step);
  /// Whether the plan's method can write the convolution.
  [[nodiscard]] bool can_use(const RegionPlan& plan, Index step) const;
  double region_cost(const RegionPlan& plan);
  /// The modelled cost of a chunked plan's entries, its exits, and the steps that the chunks do not
  /// repeat.
  double cost_outside_chunks(const RegionPlan& plan);

 private:
  struct StageFacts {
    std::vector<Index> inner_steps;   ///< The steps whose signals all lie in the stage.
    std::vector<Index> border_steps;  ///< The steps with signals both in the stage and outside it.
    std::vector<Port> entries;
    std::vector<Port> exits;
    ConvClasses classes;
    std::map<Layout, std::vector<Method>> methods;
    std::map<std::pair<Layout, std::vector<Method>>, double> inner_costs;
  };

  /// What decides the arrangement of a convolution's weights.
  struct Arrangement {
    Method method;
    Index phases;
    bool columns;
  };

  [[nodiscard]] const Arrangement* required_of(const Step& step) const;
  StageFacts& facts(const RegionPlan& plan, Index stage);
  double cost_of(const RegionPlan& plan, const std::function<void(Lowering&)>& lower);
  double cost_without(const RegionPlan& plan, const std::vector<bool>& is_left_out);
  double inner_cost(const RegionPlan& plan, Index stage);
  double border_cost(const RegionPlan& plan, Index stage);
  RegionPlan starting_plan(const std::shared_ptr<const StagedRegion>& staged, Index rows);
  void choose_edges(RegionPlan& plan);
  void improve(RegionPlan& plan, bool keep_rows);

  Graph scratch_;
  std::size_t source_tensors_;
  Target estimator_;
  Precision precision_;
  std::map<std::string, Arrangement> required_;  // By source layer.
  std::map<std::shared_ptr<const StagedRegion>, std::vector<StageFacts>> facts_;
};

}  // namespace wavefold
