// The wavefold._runtime module.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "../../../runtime/src/files.h"
#include "../../../runtime/src/onnx_wire.h"
#include "arrays.h"
#include "wavefold/runtime.h"

namespace wavefold::runtime {
namespace {

using nb::literals::operator""_a;

using Call = std::function<GivenArrays(Arrays)>;
using Load = std::function<std::pair<Call, SessionInfo>(Model, const std::string& part)>;

class PythonSession : public Session {
 public:
  explicit PythonSession(Call call, SessionInfo info = {})
      : call_(std::move(call)), info_(std::move(info)) {}
  Tensors run(const Tensors& inputs) override { return tensors_of(call_(arrays_of(inputs))); }
  SessionInfo session_info() const override { return info_; }

 private:
  Call call_;
  SessionInfo info_;
};

/// InputError is looked up on each use, so that the build can import this module without
/// wavefold._core to write its stub.
nb::object input_error() { return nb::module_::import_("wavefold._core").attr("InputError"); }

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    // The message may quote a folder's name, which need not be valid UTF-8.
    const nb::bytes message(error.what());
    PyErr_SetObject(input_error().ptr(), message.attr("decode")("utf-8", "replace").ptr());
  }
}

void set_load(SessionFactory& factory, Load load) {
  factory.load = [load = std::move(load)](const Model& model, const Part& part) {
    try {
      auto [call, info] = load(model, part.file);
      return std::make_unique<PythonSession>(std::move(call), std::move(info));
    } catch (const nb::python_error& error) {
      if (!error.matches(input_error())) throw;
      const nb::str message(error.value());
      if (model.for_npu) throw NpuError(message.c_str());
      throw InputError(message.c_str());
    }
  };
}

void bind_engine(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_ro("name", &Model::name)
      .def_ro("path", &Model::path)
      .def_ro("for_npu", &Model::for_npu)
      .def_prop_ro("keep_at", [](const Model& model) {
        return model.keep_at.empty() ? std::nullopt : std::optional(model.keep_at);
      });
  nb::class_<SessionInfo>(module, "SessionInfo")
      .def(nb::init<std::string, Index, std::string, std::optional<std::vector<Port>>>(),
           "runs_on"_a, "ops_off_chip"_a = 0, "stream_metadata"_a = "",
           "inputs"_a.none() = nb::none());
  nb::class_<SessionFactory>(module, "SessionFactory")
      .def("__init__", [](SessionFactory* self,
                          Load load) { set_load(*new (self) SessionFactory(), std::move(load)); })
      .def_rw("loads_contexts", &SessionFactory::loads_contexts)
      .def_rw("qairt_version", &SessionFactory::qairt_version)
      .def_rw("cache_folder", &SessionFactory::cache_folder)
      .def_rw("compile_settings", &SessionFactory::compile_settings)
      .def_rw("soc", &SessionFactory::soc)
      .def_rw("allow_cpu", &SessionFactory::allow_cpu)
      .def_rw("why_no_npu", &SessionFactory::why_no_npu);
  module.def("probe_model", [] {
    const std::string model = probe_model();
    return nb::bytes(model.data(), model.size());
  });
}

void bind_records(nb::module_& module) {
  nb::class_<Port>(module, "Port")
      .def(
          "__init__",
          [](Port* self, std::string name, std::uint8_t type, std::optional<Shape> shape) {
            new (self) Port{std::move(name), static_cast<Type>(type), std::move(shape)};
          },
          "name"_a, "type"_a, "shape"_a.none())
      .def_ro("name", &Port::name)
      .def_ro("shape", &Port::shape)
      .def_prop_ro("dtype", [](const Port& port) { return name_of(port.type); });
  nb::class_<Report>(module, "Report")
      .def_ro("calls", &Report::calls)
      .def_ro("calls_to_first_output", &Report::calls_to_first_output)
      .def_ro("used_fallback", &Report::used_fallback)
      .def_ro("fallback_reason", &Report::fallback_reason)
      .def_ro("notices", &Report::notices)
      .def_ro("ran_on", &Report::ran_on)
      .def_ro("ops_off_chip", &Report::ops_off_chip)
      .def_ro("microseconds", &Report::microseconds);
  nb::class_<Window>(module, "Window")
      .def(nb::init<std::string, std::string, Index, Index, Index, Index, Index, Index,
                    std::string>(),
           "input"_a, "output"_a, "input_axis"_a, "output_axis"_a, "input_hop"_a, "output_hop"_a,
           "left_context"_a, "right_context"_a, "inexact_because"_a);
}

void bind_runners(nb::module_& module) {
  module.def("check_manifest", [](const std::filesystem::path& folder) { files_in(folder); });
  nb::class_<Package::Run>(module, "Run").def("next", [](Package::Run& run) {
    std::optional<Tensors> piece = run.next();
    return piece ? std::optional(arrays_of(std::move(*piece))) : std::nullopt;
  });
  nb::class_<Package>(module, "Package")
      .def(nb::init<const std::filesystem::path&, SessionFactory>(), "folder"_a, "factory"_a)
      .def("run", [](Package& self,
                     const GivenArrays& feeds) { return arrays_of(self.run(tensors_of(feeds))); })
      .def("start",
           [](Package& self, const GivenArrays& feeds) { return self.start(tensors_of(feeds)); })
      .def_prop_ro("report", &Package::report)
      .def_prop_ro("inputs", &Package::inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Package::outputs)
      .def_prop_ro("sample_rate", &Package::sample_rate);
  nb::class_<Stream>(module, "Stream")
      .def(nb::init<const std::filesystem::path&, const SessionFactory&>(), "model"_a, "factory"_a)
      .def("__init__",
           [](Stream* self, Call call, const SessionInfo& info) {
             new (self) Stream(std::make_unique<PythonSession>(std::move(call), info),
                               info.stream_metadata, info.inputs);
           })
      .def_prop_ro("report", &Stream::report)
      .def("push", [](Stream& self,
                      const GivenArrays& feeds) { return arrays_of(self.push(tensors_of(feeds))); })
      .def("flush", [](Stream& self) { return arrays_of(self.flush()); })
      .def("reset", &Stream::reset)
      .def_prop_ro("step", &Stream::step)
      .def_prop_ro("delay", &Stream::delay)
      .def_prop_ro("inputs", &Stream::inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Stream::outputs)
      .def_prop_ro("session_outputs", &Stream::session_outputs);
  nb::class_<WindowedModel>(module, "WindowedModel")
      .def("__init__",
           [](WindowedModel* self, Call call, const std::vector<Window>& windows,
              const std::vector<Port>& inputs, const std::vector<Port>& outputs) {
             new (self) WindowedModel(std::make_unique<PythonSession>(std::move(call)), windows,
                                      inputs, outputs);
           })
      .def("run", [](WindowedModel& self, const GivenArrays& feeds, bool exact) {
        return arrays_of(self.run(tensors_of(feeds), exact));
      });
}

}  // namespace
}  // namespace wavefold::runtime

NB_MODULE(_runtime, module) {  // NOLINT: nanobind's macro
  module.doc() = "wavefold's C++ runtime. Internal: use wavefold.Package and wavefold.Stream.";
  module.attr("STREAM_METADATA") = wavefold::runtime::kStreamMetadata;
  nanobind::register_exception_translator(wavefold::runtime::translate);
  wavefold::runtime::bind_records(module);
  wavefold::runtime::bind_engine(module);
  wavefold::runtime::bind_runners(module);
}
