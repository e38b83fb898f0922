#include "engine.h"

#ifndef _WIN32
#include <dlfcn.h>
#endif

#include "../src/onnx_wire.h"
#include "../src/tensors.h"
#include "../src/text.h"

namespace wavefold::runtime {
namespace {

namespace fs = std::filesystem;

constexpr const char* kQnn = "QNNExecutionProvider";
constexpr const char* kPerformanceMode = "htp_performance_mode";
constexpr const char* kBackendPath = "backend_path";

#ifdef _WIN32
constexpr const char* kHtpLibrary = "QnnHtp.dll";
fs::path folder_of_onnx_runtime() { return {}; }
#else
constexpr const char* kHtpLibrary = "libQnnHtp.so";
fs::path folder_of_onnx_runtime() {
  Dl_info library{};
  const bool is_found = dladdr(reinterpret_cast<void*>(OrtGetApiBase()->GetApi), &library) != 0;
  return is_found ? fs::absolute(library.dli_fname).parent_path() : fs::path();
}
#endif

/// Throws for an unknown mode, since the provider would only warn and then run at its slow default.
void require_performance_mode(std::string mode) {
  const Names modes{"burst",
                    "sustained_high_performance",
                    "high_performance",
                    "balanced",
                    "low_balanced",
                    "high_power_saver",
                    "power_saver",
                    "low_power_saver",
                    "extreme_power_saver",
                    "default"};
  for (char& c : mode) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (contains(modes, mode)) return;
  throw InputError("unknown performance mode " + in_quotes(mode) + "; choose from " +
                   listed(modes, modes.size()));
}

/// Returns the library's absolute path if the file is found. A bare file name that is not found is
/// returned unchanged, for the system's loader to resolve.
fs::path located(const fs::path& library, const fs::path& beside, const std::string& what) {
  std::error_code error;
  if (!library.has_parent_path() && !beside.empty() && fs::exists(beside / library, error)) {
    return beside / library;
  }
  if (fs::exists(library, error)) return fs::absolute(library);
  if (!library.has_parent_path()) return library;
  throw NpuError("the NPU cannot start: " + what + " " + in_quotes(library.string()) +
                 " does not exist; check the path");
}

std::map<std::string, std::string> qnn_options_for(const OrtOptions& options) {
  std::map<std::string, std::string> settings = options.qnn_options;
  // A plain ONNX file is compiled with the same options as its context: see HTP_OPTIONS in
  // wavefold/qnn/child.py.
  settings.emplace("enable_htp_fp16_precision", "1");
  settings.emplace("htp_graph_finalization_optimization_mode", "3");
  settings.emplace("offload_graph_io_quantization", "0");
  settings.emplace(kPerformanceMode, options.performance_mode);
  require_performance_mode(settings[kPerformanceMode]);
  const auto type = settings.find("backend_type");
  if (type != settings.end() && type->second != "htp") return settings;
  settings.erase("backend_type");
  // The provider tells the DSP where to find its libraries only if the backend's path is absolute.
  const fs::path folder = options.qnn_plugin.is_absolute() ? options.qnn_plugin.parent_path()
                                                           : folder_of_onnx_runtime();
  std::string& backend = settings.emplace(kBackendPath, kHtpLibrary).first->second;
  backend = located(backend, folder, "its backend").string();
  return settings;
}

std::vector<Ort::ConstEpDevice> qnn_devices_of(const Ort::Env& env) {
  std::vector<Ort::ConstEpDevice> devices = env.GetEpDevices();
  std::erase_if(devices, [](const auto& each) { return std::string_view(each.EpName()) != kQnn; });
  return devices;
}

void register_plugin(Ort::Env& env, const fs::path& plugin) {
  static std::mutex mutex;
  // ONNX Runtime has one environment, and forgets its plug-ins when the last reference to the
  // environment is dropped. Keeping a reference also records that the plug-in is registered, even
  // if the plug-in lists no device.
  static const Ort::Env* kept = nullptr;
  const std::scoped_lock lock(mutex);
  if (kept != nullptr || !qnn_devices_of(env).empty()) return;
  env.RegisterExecutionProviderLibrary(kQnn, plugin.native());
  kept = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "wavefold");
}

/// Whether the model can be loaded by its path. ONNX Runtime 1.24 refuses weight files that are
/// symbolic links, as in Hugging Face's cache.
bool loads_by_path(const Model& model) {
  const auto is_link = [&](const std::string& name) {
    std::error_code error;
    return fs::is_symlink(model.path.parent_path() / from_utf8(name), error);
  };
  return !model.path.empty() &&
         std::none_of(model.companions.begin(), model.companions.end(), is_link);
}

Ort::Session load_from_memory(const Ort::Env& env, const Model& model,
                              Ort::SessionOptions& options) {
  const Blob own = model.read(model.name);
  if (has_outside_context(own.bytes)) {
    const std::string whole = with_contexts_inside(own.bytes, model.read);
    return {env, whole.data(), whole.size(), options};
  }
  std::vector<Blob> held;
  held.reserve(model.companions.size());
  for (const std::string& name : model.companions) {
    const std::string_view weights = held.emplace_back(model.read(name)).bytes;
    // ONNX Runtime only copies from the buffer, but has no overload for a const buffer.
    options.AddExternalInitializersFromFilesInMemory(
        {from_utf8(name).native()}, {const_cast<char*>(weights.data())}, {weights.size()});
  }
  return {env, own.bytes.data(), own.bytes.size(), options};
}

}  // namespace

void FirstLoggedError::listen_to(Ort::SessionOptions& options) {
  const auto note = [](void* self, OrtLoggingLevel level, const char* /*category*/,
                       const char* /*id*/, const char* /*place*/, const char* message) {
    auto& first = *static_cast<FirstLoggedError*>(self);
    const std::scoped_lock lock(first.mutex_);
    if (level >= ORT_LOGGING_LEVEL_ERROR && first.text_.empty()) first.text_ = message;
  };
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_ERROR);
  Ort::ThrowOnError(Ort::GetApi().SetUserLoggingFunction(options, note, this));
}

std::string FirstLoggedError::text() const {
  const std::scoped_lock lock(mutex_);
  return text_;
}

Engine::Engine(OrtOptions options) : options_(std::move(options)) {
  if (options_.threads < 0) throw InputError("threads is negative; give 0 for one on each core");
  require_performance_mode(options_.performance_mode);
  if (options_.device == Device::kCpu) return;
  if (!options_.qnn_plugin.empty()) {
    options_.qnn_plugin = located(options_.qnn_plugin, folder_of_onnx_runtime(), "its plug-in");
  }
  qnn_options_ = qnn_options_for(options_);
  try {
    find_device();
  } catch (const Ort::Exception& error) {
    throw NpuError(std::string("the NPU cannot start: ") + error.what());
  }
}

void Engine::find_device() {
  if (!options_.qnn_plugin.empty()) register_plugin(env_, options_.qnn_plugin);
  const std::vector<Ort::ConstEpDevice> listed = qnn_devices_of(env_);
  if (listed.empty() && options_.qnn_plugin.empty()) {
    if (contains(Ort::GetAvailableProviders(), kQnn)) return;
    throw NpuError("this ONNX Runtime has no QNN provider; name its plug-in in qnn_plugin");
  }
  // The provider lists its emulator as a CPU, and may list a virtual NPU, which is only a compile
  // target.
  const bool wants_npu = options_.device == Device::kNpu;
  const auto type = wants_npu ? OrtHardwareDeviceType_NPU : OrtHardwareDeviceType_CPU;
  for (const Ort::ConstEpDevice& each : listed) {
    const char* is_virtual = each.Device().Metadata().GetValue("is_virtual");
    const bool is_real = is_virtual == nullptr || std::string_view(is_virtual) != "1";
    if (devices_.empty() && is_real && each.Device().Type() == type) devices_.push_back(each);
  }
  if (!devices_.empty()) return;
  throw NpuError(std::string("this machine has no Qualcomm ") + (wants_npu ? "NPU" : "emulator") +
                 "; run on the CPU");
}

std::string Engine::compile_settings() const {
  std::string text = Ort::GetVersionString();
  for (const auto& [key, value] : qnn_options_) {
    if (key != kPerformanceMode) text.append(" ").append(key).append("=").append(value);
  }
  return text;
}

Ort::Session Engine::load(const Model& model, FirstLoggedError& logged) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(options_.threads);
  // An idle part's threads would spin, and take cores from the part that is running.
  options.AddConfigEntry("session.intra_op.allow_spinning", "0");
  if (model.for_npu) {
    logged.listen_to(options);
    options.AddConfigEntry("session.record_ep_graph_assignment_info", "1");
    add_qnn(options);
  } else {
    // Graph optimizations change the rounding slightly, and some models amplify that until the
    // package no longer matches the original.
    options.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
  }
  if (!model.keep_at.empty()) {
    options.AddConfigEntry("ep.context_enable", "1");
    options.AddConfigEntry("ep.context_embed_mode", "1");
    options.AddConfigEntry("ep.context_file_path", model.keep_at.string().c_str());
  }
  if (loads_by_path(model)) return {env_, model.path.c_str(), options};
  return load_from_memory(env_, model, options);
}

void Engine::add_qnn(Ort::SessionOptions& options) {
  const std::unordered_map<std::string, std::string> settings(qnn_options_.begin(),
                                                              qnn_options_.end());
  if (devices_.empty()) {
    options.AppendExecutionProvider("QNN", settings);
  } else {
    options.AppendExecutionProvider_V2(env_, devices_, settings);
  }
}

}  // namespace wavefold::runtime
