// Sums up what a package leaves on the CPU.
#pragma once

#include "package/order.h"

namespace wavefold {

/// Groups the parts' nodes by the reason that `why` returns, the most work first. Arithmetic on
/// shapes and constants is left out.
std::vector<CpuWork> work_on_cpu(const OpenModel& model, const std::vector<CpuNodes>& parts,
                                 const std::function<std::string(std::int32_t)>& why);

}  // namespace wavefold
