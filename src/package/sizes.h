// The fixed sizes in which a package runs a network.
#pragma once

#include "package/demand.h"
#include "padded/piece.h"
#include "stream/piece.h"

namespace wavefold {

/// A short window with a mask, for the first sound and the signal's ends, and a long one without.
std::vector<Piece> windows_for(const Network& network, Favour favour);

/// A stream whose steps are as long as the short window or, for throughput, the long one.
Piece stream_for(const Network& network, Favour favour);

/// A few lengths, shortest first. The longest covers the demand, and each other one must save
/// enough time for its size on disk.
std::vector<Piece> lengths_for(const OpenModel& model, const Network& network, const Demand& demand,
                               const Options& options);
std::vector<Piece> lengths_for(const OpenModel& model, const PaddedPart& part, const Demand& demand,
                               const Reread& reread, const Options& options);

/// Whether the piece would take the compiler, and its emulator, minutes.
bool is_slow_to_compile(const Piece& piece);

/// Whether the stream gives the first sound sooner than the windows at little more cost or, for
/// throughput, costs less. The times are those of one call, the stream's first.
bool prefers_stream(const Piece& stream, const std::vector<Piece>& windows,
                    const std::vector<double>& microseconds, Favour favour);

}  // namespace wavefold
