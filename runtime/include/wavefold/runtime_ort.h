// The runtime's sessions on ONNX Runtime. Link wavefold::runtime_ort.
#pragma once

#include "wavefold/runtime.h"

namespace wavefold::runtime {

enum class Device : std::uint8_t {
  kCpu,
  kNpu,
  /// Qualcomm's, on x86. It needs "soc_model" among the options, such as "57" for SM8650. It runs
  /// in this process, so a fault in it ends the process.
  kEmulator,
};

struct OrtOptions {
  Device device = Device::kCpu;  ///< Where the NPU parts run.
  /// The QNN provider's plug-in library, with Qualcomm's libraries beside it. Leave it empty if the
  /// provider is built into ONNX Runtime, or is registered already.
  std::filesystem::path qnn_plugin;
  /// More options for that provider, such as "htp_performance_mode". They overrule wavefold's.
  std::map<std::string, std::string> qnn_options;
  std::string qairt_version;  ///< See SessionFactory.
  /// If the NPU does not start, or takes none of a model, run that on the CPU instead of throwing
  /// InputError. A Package's report then says so.
  bool allow_cpu = false;
};

/// For a Package. ONNX Runtime's errors arrive as InputError.
SessionFactory ort_sessions(const OrtOptions& options = {});

/// Loads a model that `wavefold stream` wrote.
Stream ort_stream(const std::filesystem::path& model, const OrtOptions& options = {});

}  // namespace wavefold::runtime
