// Two forms of one network side by side, and the differences that account for the gap.
#pragma once

#include "explain/report.h"

namespace wavefold {

/// Positions in the two reports' layers. Either is absent for a layer that only one form has.
using LayerMatch = std::pair<std::optional<std::size_t>, std::optional<std::size_t>>;

struct Difference {
  std::string title;
  std::vector<std::string> layers;  ///< By the first model's names, the widest gap first.
  std::string first;                ///< The layers' tiles, ops and traffic in each model, in words.
  std::string second;
  std::string cause;
  double gap_share = 0;  ///< By wavefold's cost model.
};

/// Matches the layers by name and, where names differ, by op, size and order.
std::vector<LayerMatch> match_layers(const Report& first, const Report& second);

/// At most two differences. The times give the gap, and the cost model shares it among the layers.
std::vector<Difference> differences(const Report& first, const Report& second,
                                    double first_microseconds, double second_microseconds);

}  // namespace wavefold
