// Reads a whole model as the one network that a stream needs.
#pragma once

#include "stream/network.h"

namespace wavefold {

/// Throws InputError, with the layer that cannot stream.
Network network_to_stream(const OpenModel& model, Precision precision);

}  // namespace wavefold
