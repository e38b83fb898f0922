// The few parts of ONNX files that the runtime reads and writes. The code works on protobuf's wire
// format, since protobuf's library would be larger than the runtime, and clash with an app's own
// copy.
#pragma once

#include "wavefold/runtime.h"

namespace wavefold::runtime {

/// The files that hold the main graph's weights, or its compiled contexts. The list is empty for
/// bytes that are not a model, which are left for the engine to refuse.
Names companions_of(std::string_view model);

/// Returns a context model with its binaries embedded. The QNN provider reads a binary only from
/// inside the model or from disk.
std::string with_contexts_inside(std::string_view model, const Reader& read);
bool has_outside_context(std::string_view model);

/// A model of one op on integers, which every NPU takes, even one with no fp16.
std::string probe_model();

}  // namespace wavefold::runtime
