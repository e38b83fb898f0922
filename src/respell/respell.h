// Exact rewrites of an op or a pattern, in or out of regions. A plan chooses each rewrite
// independently.
#pragma once

#include "respell/site.h"

namespace wavefold {

/// The sites that give the same outputs, of which at most one is used.
using Spellings = std::vector<Site>;

/// For each place in the graph, moves the best spelling to the front and sets its `is_better`. The
/// graph has the tensors of all spellings, and the nodes that they would replace.
using Choose = std::function<void(const Graph&, std::vector<Spellings>&)>;

/// Marks each place's first spelling as better if its merit is Sure or Needed.
void choose_by_merit(const Graph& graph, std::vector<Spellings>& places);

/// `graph` must have been through prepare(), and the result is prepared too. A site is left out
/// unless it is better or joins regions.
Respelled respell(const Graph& graph, const Options& options, Precision precision,
                  const Choose& choose = choose_by_merit, Ranges ranges = {});

/// Applies only the rewrites that are exact at any length of the inputs.
Graph respelled_for_any_length(const Graph& graph, Precision precision);

}  // namespace wavefold
