// One model, pinned at several lengths. What differs between them depends on the length, although
// each alone shows it as a constant.
#pragma once

#include "graph/graph.h"

namespace wavefold {

/// How a Pad or a Slice depends on the signal's length.
enum class ByLength : std::uint8_t {
  No,
  Varies,  ///< It adds or drops another number of samples in some form.
  Limits,  ///< It has a fixed bound that no form reaches, and would cut a longer signal there.
};

struct Pinned {
  /// A model of fixed length has one form.
  explicit Pinned(std::vector<Graph> all_forms);

  [[nodiscard]] const Graph& first() const { return forms.front(); }
  /// If a region pads or crops by amounts that it computes from a shape, or takes only whole hops
  /// and no form shows that: a length that every region's hop divides, around which further forms
  /// should lie. Otherwise 0.
  [[nodiscard]] Index hop_to_probe() const;

  std::vector<Graph> forms;
  std::vector<bool> varies;  ///< For each tensor: whether its shape or its known value differs.
  std::vector<ByLength> by_length;  ///< For each node.
};

}  // namespace wavefold
