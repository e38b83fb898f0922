// The one place where the C++ runtime sets ONNX Runtime up.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <mutex>

#include "wavefold/runtime_ort.h"

namespace wavefold::runtime {

/// Captures ONNX Runtime's first logged error, since a provider that cannot start only logs the
/// reason and leaves the model to the CPU.
class FirstLoggedError {
 public:
  /// This object must outlive the session that is made with `options`.
  void listen_to(Ort::SessionOptions& options);
  std::string text() const;

 private:
  mutable std::mutex mutex_;
  std::string text_;
};

/// The environment, which must outlive its sessions, and the choice of device.
class Engine {
 public:
  /// Throws NpuError if the device is not there, and InputError for a wrong option.
  explicit Engine(OrtOptions options);

  Device device() const { return options_.device; }
  /// The settings that affect the compiled model, as text for the cache key.
  std::string compile_settings() const;
  Ort::Session load(const Model& model, FirstLoggedError& logged);

 private:
  void find_device();
  void add_qnn(Ort::SessionOptions& options);

  OrtOptions options_;
  Ort::Env env_{ORT_LOGGING_LEVEL_FATAL, "wavefold"};
  std::vector<Ort::ConstEpDevice> devices_;
  std::map<std::string, std::string> qnn_options_;
};

}  // namespace wavefold::runtime
