// The table of respellings.
#pragma once

#include "respell/speller.h"

namespace wavefold {

struct Row {
  std::string_view ops;  ///< Those that the pattern ends with, between spaces, or "*" for any.
  std::string_view what;
  /// Gives the outputs of the speller's nodes. False if they are not of the form that it needs.
  bool (*write)(Speller&);
  Merit merit = Merit::Unknown;
  bool joins_regions = false;
  Index variants = 1;
  /// For a row that takes several nodes at once, in place of `ops`.
  std::vector<Group> (*find_groups)(const Speller&) = nullptr;

  [[nodiscard]] bool takes(std::string_view op) const;
};

/// These come first, so that every other row finds float weights.
std::span<const Row> rows_for_stored_types();
std::span<const Row> rows_for_ops();
/// These come last, since an op may only just have become a convolution.
std::span<const Row> rows_for_chains();

}  // namespace wavefold
