// What the lists of passes tell their caller as they go.
#pragma once

#include "wavefold/wavefold.h"

namespace wavefold {

inline void announce(const Options& options, const std::string& phase) {
  if (options.progress) options.progress(phase);
}

/// The text is made only if it is wanted.
inline void dump(const Options& options, const std::string& pass,
                 const std::function<std::string()>& text) {
  if (options.dump) options.dump(pass, text());
}

}  // namespace wavefold
