// The runtime's sessions on ONNX Runtime. Link wavefold::runtime_ort.
#pragma once

#include "wavefold/runtime.h"

namespace wavefold::runtime {

enum class Device : std::uint8_t {
  kCpu,
  kNpu,
  /// Qualcomm's emulator, on x86. It needs "soc_model" among the options, such as "57" for SM8650.
  /// It runs in this process, so a crash in it ends the process.
  kEmulator,
};

struct OrtOptions {
  Device device = Device::kCpu;  ///< Where the NPU parts run.
  /// The QNN provider's plug-in library, with Qualcomm's libraries beside it. A bare file name is
  /// also looked for beside ONNX Runtime's library, as in an Android app. Leave it empty if the
  /// provider is built into ONNX Runtime, or is registered already.
  std::filesystem::path qnn_plugin;
  /// More options for that provider, such as "vtcm_mb". They overrule wavefold's.
  std::map<std::string, std::string> qnn_options;
  std::string qairt_version;  ///< See SessionFactory.
  /// If the NPU does not start, or accepts none of a model's ops, run the model on the CPU instead
  /// of throwing NpuError. The report records the fallback.
  bool allow_cpu = false;
  /// The provider's "htp_performance_mode". Burst is the fastest, and is the mode that `wavefold
  /// measure` uses.
  std::string performance_mode = "burst";
  int threads = 0;                     ///< Threads for each CPU part. 0 is one for each core.
  std::filesystem::path cache_folder;  ///< See SessionFactory.
  std::string soc;                     ///< Likewise.
};

/// Returns a session factory for a Package. ONNX Runtime's errors are thrown as InputError.
SessionFactory ort_sessions(const OrtOptions& options = {});

/// Loads a model that `wavefold stream` wrote.
Stream ort_stream(const std::filesystem::path& model, const OrtOptions& options = {});

/// Returns why a package would not run on the NPU, or an empty string. The test starts the NPU with
/// a model of one op, and needs no package. Without an NPU, the original model is faster than its
/// package.
std::string why_no_npu(OrtOptions options);

}  // namespace wavefold::runtime
