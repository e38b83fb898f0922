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

#include "arrays.h"
#include "wavefold/runtime.h"

namespace wavefold::runtime {
namespace {

using nb::literals::operator""_a;

using Call = std::function<GivenArrays(Arrays)>;
/// Gives the call, and what `Session::why_on_cpu` should.
using Open =
    std::function<std::pair<Call, std::string>(const std::filesystem::path&, const std::string&)>;

class PythonSession : public Session {
 public:
  explicit PythonSession(Call call, std::string why_on_cpu = {})
      : call_(std::move(call)), why_on_cpu_(std::move(why_on_cpu)) {}
  Tensors run(const Tensors& inputs) override { return tensors_of(call_(arrays_of(inputs))); }
  std::string why_on_cpu() const override { return why_on_cpu_; }

 private:
  Call call_;
  std::string why_on_cpu_;
};

/// Looked up when needed, so that the build can import this module alone to write its stub.
nb::object input_error() { return nb::module_::import_("wavefold._core").attr("InputError"); }

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    // A folder's name need not be UTF-8.
    const nb::bytes message(error.what());
    PyErr_SetObject(input_error().ptr(), message.attr("decode")("utf-8", "replace").ptr());
  }
}

SessionFactory factory_of(Open open, const std::optional<std::string>& qairt_version) {
  const auto open_session = [open = std::move(open)](const std::filesystem::path& path,
                                                     const Part& part) {
    try {
      auto [call, why_on_cpu] = open(path, part.file);
      return std::make_unique<PythonSession>(std::move(call), std::move(why_on_cpu));
    } catch (const nb::python_error& error) {
      if (!error.matches(input_error())) throw;
      throw InputError(nb::str(error.value()).c_str());
    }
  };
  return {open_session, qairt_version.has_value(), qairt_version.value_or("")};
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
      .def_prop_ro("dtype", [](const Port& port) { return name_of(port.type); });
  nb::class_<Report>(module, "Report")
      .def_ro("calls", &Report::calls)
      .def_ro("calls_to_first_output", &Report::calls_to_first_output)
      .def_ro("used_fallback", &Report::used_fallback)
      .def_ro("fallback_reason", &Report::fallback_reason)
      .def_ro("notices", &Report::notices);
  nb::class_<Window>(module, "Window")
      .def(nb::init<std::string, std::string, Index, Index, Index, Index, Index, Index,
                    std::string>(),
           "input"_a, "output"_a, "input_axis"_a, "output_axis"_a, "input_hop"_a, "output_hop"_a,
           "left_context"_a, "right_context"_a, "inexact_because"_a);
}

void bind_runners(nb::module_& module) {
  nb::class_<Package::Run>(module, "Run").def("next", [](Package::Run& run) {
    std::optional<Tensors> piece = run.next();
    return piece ? std::optional(arrays_of(std::move(*piece))) : std::nullopt;
  });
  nb::class_<Package>(module, "Package")
      .def(
          "__init__",
          [](Package* self, const std::filesystem::path& folder, Open open,
             const std::optional<std::string>& qairt_version) {
            new (self) Package(folder, factory_of(std::move(open), qairt_version));
          },
          "folder"_a, "open"_a, "qairt_version"_a.none())
      .def("run", [](Package& self,
                     const GivenArrays& feeds) { return arrays_of(self.run(tensors_of(feeds))); })
      .def("start",
           [](Package& self, const GivenArrays& feeds) { return self.start(tensors_of(feeds)); })
      .def_prop_ro("report", &Package::report)
      .def_prop_ro("inputs", &Package::inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Package::outputs)
      .def_prop_ro("sample_rate", &Package::sample_rate);
  nb::class_<Stream>(module, "Stream")
      .def(
          "__init__",
          [](Stream* self, Call call, std::string_view metadata,
             const std::optional<std::vector<Port>>& inputs) {
            new (self) Stream(std::make_unique<PythonSession>(std::move(call)), metadata, inputs);
          },
          "call"_a, "metadata"_a, "inputs"_a.none())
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
  wavefold::runtime::bind_runners(module);
}
