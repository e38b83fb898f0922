#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "wavefold/runtime_ort.h"

namespace wavefold::runtime {
namespace {

namespace fs = std::filesystem;

constexpr const char* kQnn = "QNNExecutionProvider";

template <class Action>
auto explaining(const std::string& failure, const Action& action) {
  try {
    return action();
  } catch (const Ort::Exception& error) {
    throw InputError(failure + ": " + error.what());
  }
}

/// A provider that cannot start only logs why, and leaves the model to the CPU.
class FirstLoggedError {
 public:
  /// This must outlive the session that is made with `options`.
  void listen_to(Ort::SessionOptions& options) {
    options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_ERROR);
    Ort::ThrowOnError(Ort::GetApi().SetUserLoggingFunction(options, note, this));
  }

  std::string text() const {
    const std::scoped_lock lock(mutex_);
    return text_;
  }

 private:
  static void ORT_API_CALL note(void* self, OrtLoggingLevel level, const char* /*category*/,
                                const char* /*id*/, const char* /*place*/, const char* message) {
    auto& first = *static_cast<FirstLoggedError*>(self);
    const std::scoped_lock lock(first.mutex_);
    if (level >= ORT_LOGGING_LEVEL_ERROR && first.text_.empty()) first.text_ = message;
  }

  mutable std::mutex mutex_;
  std::string text_;
};

bool is_all_on_cpu(const Ort::Session& session) {
  const auto parts = session.GetEpGraphAssignmentInfo();
  return !parts.empty() && std::all_of(parts.begin(), parts.end(), [](const auto& part) {
    return part.GetEpName() == "CPUExecutionProvider";
  });
}

/// The environment, which must outlive its sessions, and the choice of device.
class Engine {
 public:
  explicit Engine(OrtOptions options) : options_(std::move(options)) {
    if (options_.device == Device::kCpu) return;
    if (!options_.qnn_plugin.empty() && qnn_devices().empty()) {
      env_.RegisterExecutionProviderLibrary(kQnn, fs::absolute(options_.qnn_plugin).native());
    }
    const std::vector<Ort::ConstEpDevice> listed = qnn_devices();
    // The provider lists its emulator as a CPU.
    const bool wants_npu = options_.device == Device::kNpu;
    const auto type = wants_npu ? OrtHardwareDeviceType_NPU : OrtHardwareDeviceType_CPU;
    for (const Ort::ConstEpDevice& device : listed) {
      if (devices_.empty() && device.Device().Type() == type) devices_.push_back(device);
    }
    if (!listed.empty() && devices_.empty()) {
      throw InputError(std::string("this machine has no Qualcomm ") +
                       (wants_npu ? "NPU" : "emulator") + "; run on the CPU");
    }
  }

  bool uses_npu() const { return options_.device != Device::kCpu; }

  Ort::Session load(const fs::path& path, bool suits_npu, FirstLoggedError& logged) {
    Ort::SessionOptions options;
    // An idle part's threads would spin, and take the cores from the one that runs.
    options.AddConfigEntry("session.intra_op.allow_spinning", "0");
    if (suits_npu && uses_npu()) {
      logged.listen_to(options);
      options.AddConfigEntry("session.record_ep_graph_assignment_info", "1");
      add_qnn(options);
    } else {
      // A chaotic model agrees with its parts only if nothing is fused.
      options.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
    }
    return {env_, path.c_str(), options};
  }

 private:
  std::vector<Ort::ConstEpDevice> qnn_devices() const {
    std::vector<Ort::ConstEpDevice> devices = env_.GetEpDevices();
    std::erase_if(devices,
                  [](const auto& each) { return std::string_view(each.EpName()) != kQnn; });
    return devices;
  }

  void add_qnn(Ort::SessionOptions& options) {
    std::unordered_map<std::string, std::string> settings(options_.qnn_options.begin(),
                                                          options_.qnn_options.end());
    if (!settings.contains("backend_path")) settings.emplace("backend_type", "htp");
    // A plain file is compiled as its context was: see HTP_OPTIONS in wavefold/qnn/child.py.
    settings.emplace("enable_htp_fp16_precision", "1");
    settings.emplace("htp_graph_finalization_optimization_mode", "3");
    settings.emplace("offload_graph_io_quantization", "0");
    if (devices_.empty()) {
      options.AppendExecutionProvider("QNN", settings);
    } else {
      options.AppendExecutionProvider_V2(env_, devices_, settings);
    }
  }

  OrtOptions options_;
  Ort::Env env_{ORT_LOGGING_LEVEL_FATAL, "wavefold"};
  std::vector<Ort::ConstEpDevice> devices_;
};

std::shared_ptr<Engine> engine_for(const OrtOptions& options) {
  return explaining("cannot start ONNX Runtime", [&] { return std::make_shared<Engine>(options); });
}

Tensor copy_of(const Ort::Value& value) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  Tensor tensor = zeros(static_cast<Type>(info.GetElementType()), info.GetShape());
  std::copy_n(static_cast<const std::byte*>(value.GetTensorRawData()), tensor.bytes.size(),
              tensor.bytes.data());
  return tensor;
}

class OnnxSession : public Session {
 public:
  OnnxSession(std::shared_ptr<Engine> engine, const fs::path& path, bool suits_npu)
      : engine_(std::move(engine)),
        file_("'" + path.filename().string() + "'"),
        session_(explaining("cannot load " + file_,
                            [&] { return engine_->load(path, suits_npu, logged_); })),
        outputs_(session_.GetOutputNames()) {
    if (!suits_npu || !engine_->uses_npu()) return;
    if (!explaining("cannot load " + file_, [&] { return is_all_on_cpu(session_); })) return;
    throw InputError("the NPU cannot run " + file_ + ": " +
                     (logged_.text().empty() ? "it takes none of its ops" : logged_.text()));
  }

  /// On the CPU, in place of the NPU.
  OnnxSession(const fs::path& path, std::string why) : OnnxSession(engine_for({}), path, false) {
    why_on_cpu_ = std::move(why);
  }

  std::string why_on_cpu() const override { return why_on_cpu_; }

  Tensors run(const Tensors& inputs) override {
    return explaining(file_ + " failed on these inputs", [&] { return compute(inputs); });
  }

  std::string stream_metadata() const {
    const Ort::AllocatedStringPtr text =
        session_.GetModelMetadata().LookupCustomMetadataMapAllocated(
            kStreamMetadata, Ort::AllocatorWithDefaultOptions());
    if (!text) throw InputError(file_ + " is not a stream; make one of it with `wavefold stream`");
    return text.get();
  }

  std::vector<Port> inputs() const {
    std::vector<Port> ports;
    for (const std::string& name : session_.GetInputNames()) {
      const Ort::TypeInfo type = session_.GetInputTypeInfo(ports.size());
      if (type.GetONNXType() != ONNX_TYPE_TENSOR)
        throw InputError("'" + name + "' is not a tensor");
      const auto info = type.GetTensorTypeAndShapeInfo();
      ports.push_back({name, static_cast<Type>(info.GetElementType())});
      // ONNX Runtime gives an unknown rank as it does a scalar's.
      if (info.GetDimensionsCount() > 0) ports.back().shape = info.GetShape();
    }
    return ports;
  }

 private:
  Tensors compute(const Tensors& inputs) {
    const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    std::vector<const char*> input_names;
    std::vector<Ort::Value> values;
    for (const auto& [name, tensor] : inputs) {
      input_names.push_back(name.c_str());
      // ONNX Runtime only reads an input, but has no constructor for a constant one.
      values.push_back(
          Ort::Value::CreateTensor(memory, const_cast<std::byte*>(tensor.bytes.data()),
                                   tensor.bytes.size(), tensor.shape.data(), tensor.shape.size(),
                                   static_cast<ONNXTensorElementDataType>(tensor.type)));
    }
    std::vector<const char*> output_names;
    output_names.reserve(outputs_.size());
    for (const std::string& name : outputs_) output_names.push_back(name.c_str());
    const std::vector<Ort::Value> results =
        session_.Run(Ort::RunOptions(), input_names.data(), values.data(), values.size(),
                     output_names.data(), output_names.size());
    Tensors outputs;
    for (std::size_t i = 0; i < results.size(); ++i) outputs[outputs_[i]] = copy_of(results[i]);
    return outputs;
  }

  std::shared_ptr<Engine> engine_;
  std::string file_;
  FirstLoggedError logged_;
  Ort::Session session_;
  Names outputs_;
  std::string why_on_cpu_;
};

/// Opens models on the chosen device or, where that fails and the caller allows it, on the CPU.
class Opener {
 public:
  explicit Opener(const OrtOptions& options) : allows_cpu_(options.allow_cpu) {
    try {
      engine_ = engine_for(options);
    } catch (const InputError& error) {
      if (!allows_cpu_) throw;
      engine_ = engine_for({});
      why_no_npu_ = error.what();
    }
  }

  bool uses_npu() const { return engine_->uses_npu(); }

  std::unique_ptr<OnnxSession> open(const fs::path& path, bool suits_npu, bool is_context) const {
    if (suits_npu && !why_no_npu_.empty()) return std::make_unique<OnnxSession>(path, why_no_npu_);
    try {
      return std::make_unique<OnnxSession>(engine_, path, suits_npu);
    } catch (const InputError& error) {
      if (!allows_cpu_ || !suits_npu || is_context) throw;
      return std::make_unique<OnnxSession>(path, error.what());
    }
  }

 private:
  bool allows_cpu_;
  std::shared_ptr<Engine> engine_;
  std::string why_no_npu_;
};

}  // namespace

SessionFactory ort_sessions(const OrtOptions& options) {
  const Opener opener(options);
  const auto open = [opener](const fs::path& path, const Part& part) {
    const bool is_context = part.context && path.filename() == fs::path(*part.context).filename();
    return opener.open(path, part.on_npu, is_context);
  };
  return {open, opener.uses_npu(), options.qairt_version};
}

Stream ort_stream(const fs::path& model, const OrtOptions& options) {
  auto session = Opener(options).open(model, true, false);
  const std::string metadata = session->stream_metadata();
  const std::vector<Port> inputs = session->inputs();
  return {std::move(session), metadata, inputs};
}

}  // namespace wavefold::runtime
