// The little that the runtime reads and writes of ONNX files. It works on protobuf's wire format,
// since protobuf's library would be larger than the runtime, and clash with an app's own copy.
#pragma once

#include "wavefold/runtime.h"

namespace wavefold::runtime {

/// The files that hold the main graph's weights, or its compiled contexts. Bytes that are no model
/// have none, and are left for the engine to refuse.
Names companions_of(std::string_view model);

/// A context model with its binaries inside it. The QNN provider reads them only from there or
/// from disk.
std::string with_contexts_inside(std::string_view model, const Reader& read);
bool has_outside_context(std::string_view model);

/// A model of one op on integers, which every NPU takes, even one with no fp16.
std::string probe_model();

}  // namespace wavefold::runtime
