// The fixed sizes in which a package runs a network.
#pragma once

#include "package/demand.h"
#include "padded/piece.h"
#include "stream/piece.h"

namespace wavefold {

/// A short window with a mask, for the first output and the signal's ends, and a long window
/// without a mask.
std::vector<Piece> windows_for(const Network& network, Favour favour);

/// A stream whose steps are as long as the short window or, for throughput, the long one.
Piece stream_for(const Network& network, Favour favour);

/// Pieces for a few lengths, shortest first. The longest piece covers the demand, and each other
/// piece must save enough time to justify its size on disk.
std::vector<Piece> lengths_for(const OpenModel& model, const Network& network, const Demand& demand,
                               const Options& options);
std::vector<Piece> lengths_for(const OpenModel& model, const PaddedPart& part, const Demand& demand,
                               const Reread& reread, const Options& options);

/// Whether the piece would take the compiler, and its emulator, minutes.
bool is_slow_to_compile(const Piece& piece);

/// Whether the stream gives its first output sooner than the windows at little more cost or, for
/// throughput, costs less. `microseconds` has the time of one call of the stream, then of each
/// window.
bool prefers_stream(const Piece& stream, const std::vector<Piece>& windows,
                    const std::vector<double>& microseconds, Favour favour);

}  // namespace wavefold
