#include <algorithm>
#include <utility>

#include "../src/onnx_wire.h"
#include "../src/tensors.h"
#include "../src/text.h"
#include "engine.h"

namespace wavefold::runtime {
namespace {

void copy_value(const Ort::Value& value, Tensor& tensor) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  tensor.type = static_cast<Type>(info.GetElementType());
  tensor.shape.resize(info.GetDimensionsCount());
  Ort::ThrowOnError(Ort::GetApi().GetDimensions(info, tensor.shape.data(), tensor.shape.size()));
  fill_with_zeros(tensor);
  std::copy_n(static_cast<const std::byte*>(value.GetTensorRawData()), tensor.bytes.size(),
              tensor.bytes.data());
}

std::vector<Port> inputs_of(const Ort::Session& session) {
  std::vector<Port> ports;
  for (const std::string& name : session.GetInputNames()) {
    const Ort::TypeInfo type = session.GetInputTypeInfo(ports.size());
    if (type.GetONNXType() != ONNX_TYPE_TENSOR) throw InputError("'" + name + "' is not a tensor");
    const auto info = type.GetTensorTypeAndShapeInfo();
    ports.push_back({name, static_cast<Type>(info.GetElementType())});
    // ONNX Runtime reports an unknown rank as an empty shape, like a scalar's.
    if (info.GetDimensionsCount() > 0) ports.back().shape = info.GetShape();
  }
  return ports;
}

class OnnxSession : public Session {
 public:
  OnnxSession(std::shared_ptr<Engine> engine, const Model& model)
      : engine_(std::move(engine)), file_(in_quotes(model.name)) {
    try {
      session_ = engine_->load(model, logged_);
      outputs_ = session_.GetOutputNames();
      info_.runs_on = "cpu";
      if (model.for_npu) note_place_on_npu();
      info_.inputs = inputs_of(session_);
      const Ort::AllocatedStringPtr text =
          session_.GetModelMetadata().LookupCustomMetadataMapAllocated(
              kStreamMetadata, Ort::AllocatorWithDefaultOptions());
      if (text) info_.stream_metadata = text.get();
    } catch (const Ort::Exception& error) {
      const std::string message = "cannot load " + file_ + ": " + error.what();
      if (model.for_npu) throw NpuError(message);
      throw InputError(message);
    }
    for (const std::string& name : outputs_) output_names_.push_back(name.c_str());
  }

  SessionInfo session_info() const override { return info_; }

  Tensors run(const Tensors& inputs) override {
    Tensors outputs;
    run_into(inputs, outputs);
    return outputs;
  }

  void run_into(const Tensors& inputs, Tensors& outputs) override try {
    input_names_.clear();
    values_.clear();
    for (const auto& [name, tensor] : inputs) {
      input_names_.push_back(name.c_str());
      // ONNX Runtime only reads an input, but has no constructor that takes const data.
      values_.push_back(
          Ort::Value::CreateTensor(memory_, const_cast<std::byte*>(tensor.bytes.data()),
                                   tensor.bytes.size(), tensor.shape.data(), tensor.shape.size(),
                                   static_cast<ONNXTensorElementDataType>(tensor.type)));
    }
    results_.clear();
    results_.resize(outputs_.size());
    session_.Run(Ort::RunOptions(nullptr), input_names_.data(), values_.data(), values_.size(),
                 output_names_.data(), results_.data(), results_.size());
    for (std::size_t i = 0; i < results_.size(); ++i) copy_value(results_[i], outputs[outputs_[i]]);
    results_.clear();
  } catch (const Ort::Exception& error) {
    throw InputError(file_ + " failed on these inputs: " + error.what());
  }

 private:
  void note_place_on_npu() {
    bool has_npu_part = false;
    for (const auto& part : session_.GetEpGraphAssignmentInfo()) {
      if (part.GetEpName() == "CPUExecutionProvider") {
        info_.ops_off_chip += std::ssize(part.GetNodes());
      } else {
        has_npu_part = true;
      }
    }
    if (!has_npu_part && info_.ops_off_chip > 0) {
      throw NpuError("the NPU cannot run " + file_ + ": " +
                     (logged_.text().empty() ? "it takes none of its ops" : logged_.text()));
    }
    info_.runs_on = engine_->device() == Device::kNpu ? "npu" : "emulator";
  }

  std::shared_ptr<Engine> engine_;
  std::string file_;
  FirstLoggedError logged_;
  Ort::Session session_{nullptr};
  Names outputs_;
  SessionInfo info_;
  // These are members so that a run allocates nothing outside ONNX Runtime.
  Ort::MemoryInfo memory_ = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  std::vector<const char*> input_names_;
  std::vector<const char*> output_names_;
  std::vector<Ort::Value> values_;
  std::vector<Ort::Value> results_;
};

std::shared_ptr<Engine> engine_for(const OrtOptions& options) try {
  return std::make_shared<Engine>(options);
} catch (const Ort::Exception& error) {
  throw InputError(std::string("cannot start ONNX Runtime: ") + error.what());
}

}  // namespace

SessionFactory ort_sessions(const OrtOptions& options) {
  SessionFactory factory{.qairt_version = options.qairt_version,
                         .cache_folder = options.cache_folder,
                         .soc = options.soc,
                         .allow_cpu = options.allow_cpu};
  std::shared_ptr<Engine> engine;
  try {
    engine = engine_for(options);
  } catch (const NpuError& error) {
    if (!options.allow_cpu) throw;
    engine = engine_for({.threads = options.threads});
    factory.why_no_npu = error.what();
  }
  const bool has_npu = factory.loads_contexts = engine->device() != Device::kCpu;
  factory.compile_settings = engine->compile_settings();
  factory.load = [engine](const Model& model, const Part& /*part*/) {
    return std::make_unique<OnnxSession>(engine, model);
  };
  factory.open = [engine, has_npu](const std::filesystem::path& path, const Part& part) {
    const Model model{path.filename().string(), path, {}, {}, has_npu && part.on_npu};
    return std::make_unique<OnnxSession>(engine, model);
  };
  return factory;
}

Stream ort_stream(const std::filesystem::path& model, const OrtOptions& options) {
  return {model, ort_sessions(options)};
}

std::string why_no_npu(OrtOptions options) try {
  if (options.device == Device::kCpu) options.device = Device::kNpu;
  const std::string probe = probe_model();
  const Model model{
      "a model of one op", {}, {}, [&](const std::string&) { return Blob{probe}; }, true};
  const OnnxSession session(engine_for(options), model);
  return {};
} catch (const NpuError& error) {
  return error.what();
}

}  // namespace wavefold::runtime
