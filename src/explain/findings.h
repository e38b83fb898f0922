// Turns a profile into the few findings that matter most.
#pragma once

#include "explain/profile.h"

namespace wavefold {

inline constexpr std::string_view kInputsLine = "(graph inputs)";
inline constexpr std::string_view kOutputsLine = "(graph outputs)";

std::vector<Finding> findings_of(const Profile& profile, const Options& options,
                                 const std::vector<CpuOp>& cpu_ops);

}  // namespace wavefold
