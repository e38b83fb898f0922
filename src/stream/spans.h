// Which stretch of each signal a piece computes. Positions count from the piece's own first hop.
#pragma once

#include "stream/network.h"

namespace wavefold {

/// One span for each signal.
using Spans = std::vector<Span>;

/// How a step reads its inputs, with the samples that its padding may copy.
Taps reach_of(const Region& region, const Step& step);

/// The spans of a stream's step: `hops` hops of every signal, each delayed as far as necessary. The
/// outputs get the least delay that is exact.
Spans stream_spans(const Network& network, Index hops);

/// The spans that `hops` hops of the outputs need, and little more.
Spans window_spans(const Network& network, Index hops);

/// The whole of each signal, for a clock of that length.
Spans whole_spans(const Network& network, Index clock_length);

}  // namespace wavefold
