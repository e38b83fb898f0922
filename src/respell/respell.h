// Exact rewrites of an op or a pattern, in or out of regions. A plan chooses each one by itself.
#pragma once

#include "respell/site.h"

namespace wavefold {

/// The sites that give the same outputs, of which at most one is used.
using Spellings = std::vector<Site>;

/// For each place in the graph, moves the best spelling to the front and sets its `is_better`. The
/// graph has the tensors of all spellings, and the nodes that they would replace.
using Choose = std::function<void(const Graph&, std::vector<Spellings>&)>;

/// Takes the first spelling, if it is sure to gain.
void choose_by_merit(const Graph& graph, std::vector<Spellings>& places);

/// `graph` is prepared, and so is the result. A site that neither is better nor joins regions is
/// left out.
Respelled respell(const Graph& graph, const Options& options, Precision precision,
                  const Choose& choose = choose_by_merit, Ranges ranges = {});

/// Only the rewrites whose result is the same network at any length of its inputs.
Graph respelled_for_any_length(const Graph& graph, Precision precision);

}  // namespace wavefold
