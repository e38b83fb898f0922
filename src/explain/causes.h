// The known causes of slowness in single layers. To add one, add a row to the table in causes.cpp.
#pragma once

#include "explain/profile.h"

namespace wavefold {

struct Cause {
  std::string_view kind;
  std::string_view title;
  std::string_view sentence;
  /// Roughly what share of such a layer's work the cause wastes. The number only ranks findings,
  /// and is never shown.
  double waste;
  bool (*shows_in)(const RunningNode&);
  bool spoils_results = false;  ///< Ranks first, however small the layer.
};

std::span<const Cause> layer_causes();

/// How the compiler comes to give a layer this form, in a sentence.
std::string_view sentence_for(Form form);

}  // namespace wavefold
