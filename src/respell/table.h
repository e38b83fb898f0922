// The table of respellings.
#pragma once

#include "respell/speller.h"

namespace wavefold {

struct Row {
  /// The ops that the pattern may end with, separated by spaces, or "*" for any op.
  std::string_view ops;
  std::string_view what;
  /// Writes the replacement for the speller's nodes. False if the nodes do not match the pattern.
  bool (*write)(Speller&);
  Merit merit = Merit::Unknown;
  bool joins_regions = false;
  Index variants = 1;
  /// Finds the groups of nodes for a row that rewrites several at once. Used in place of `ops`.
  std::vector<Group> (*find_groups)(const Speller&) = nullptr;

  [[nodiscard]] bool takes(std::string_view op) const;
};

/// These rows run first, so that every other row finds float weights.
std::span<const Row> rows_for_stored_types();
std::span<const Row> rows_for_ops();
/// These rows run last, since an earlier row may turn an op into a convolution.
std::span<const Row> rows_for_chains();

}  // namespace wavefold
