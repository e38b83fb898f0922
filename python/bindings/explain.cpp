#include "bindings.h"

namespace wavefold {

void bind_explain(nanobind::module_& /*module*/) {}

}  // namespace wavefold
