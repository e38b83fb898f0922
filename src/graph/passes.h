// Progress reports and dumps, which a command sends to its caller as the passes run.
#pragma once

#include "wavefold/wavefold.h"

namespace wavefold {

inline void announce(const Options& options, const std::string& phase) {
  if (options.progress) options.progress(phase);
}

/// Calls `text` only if the options ask for dumps.
inline void dump(const Options& options, const std::string& pass,
                 const std::function<std::string()>& text) {
  if (options.dump) options.dump(pass, text());
}

}  // namespace wavefold
