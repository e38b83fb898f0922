#include "bindings.h"
#include "wavefold/wavefold.h"

NB_MODULE(_core, module) {  // NOLINT: nanobind's macro
  module.doc() = "wavefold's C++ core. Internal: use the functions of the wavefold package.";
  const nanobind::exception<wavefold::InputError> error(module, "InputError", PyExc_ValueError);
  wavefold::bind_graph(module);
  wavefold::bind_optimize(module);
  wavefold::bind_stream(module);
  wavefold::bind_quantize(module);
  wavefold::bind_testing(module);
  wavefold::bind_explain(module);
}
