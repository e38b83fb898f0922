// The parts of the wavefold._core module.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace wavefold {

void bind_graph(nanobind::module_& module);
void bind_optimize(nanobind::module_& module);
void bind_stream(nanobind::module_& module);
void bind_quantize(nanobind::module_& module);
void bind_testing(nanobind::module_& module);
void bind_explain(nanobind::module_& module);

}  // namespace wavefold
