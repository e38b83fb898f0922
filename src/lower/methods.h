// The ways to write a convolution. A new method is a file of its own and a row in methods.cpp.
#pragma once

#include "lower/folding.h"

namespace wavefold {

/// A convolution in its stage.
struct ConvSite {
  const Convolve& conv;
  const Signal& input;
  const Signal& output;
  Layout stage;
  Precision precision = Precision::Float16;
  bool has_past = false;
};

/// `step` is a convolution of the plan's region.
ConvSite site_of(const RegionPlan& plan, Index step);

/// Whether the method runs in its stage's layout. The other methods change to a layout of their
/// own, and leave their result in that layout.
constexpr bool keeps_stage_layout(Method method) {
  return method < Method::AsItWas || method > Method::Vertical;
}

struct MethodRow {
  Method method;
  std::string_view name;
  bool (*can_write)(const ConvSite&);
  Layout (*input_layout)(const ConvSite&);
  /// The result may be in any layout. Each reader converts it to the layout that the reader needs.
  Folded (*write)(Builder&, const Folded&, const ConvSite&);
};

/// How far a step reads to either side, in samples at the lower of its two rates.
Index reach_of(const Taps& taps);

/// Whether the compiler accepts a kernel of this reach that slides along the layout's rows.
bool can_slide_in(const Layout& layout, Index reach, Index tile);

/// In the order of Method.
std::span<const MethodRow> all_methods();

/// The wanted method or, if it cannot write the convolution, the exact or the gathered method.
const MethodRow& usable_method(Method wanted, const ConvSite& site);

// as_it_was.cpp
bool can_write_as_it_was(const ConvSite& site);
Folded write_as_it_was(Builder& builder, const Folded& x, const ConvSite& site);

// folded_kernel.cpp
bool can_fold_kernel(const ConvSite& site);
Folded write_folded_kernel(Builder& builder, const Folded& x, const ConvSite& site);
Folded write_wide_folded_kernel(Builder& builder, const Folded& x, const ConvSite& site);
bool can_write_vertically(const ConvSite& site);
Folded write_vertically(Builder& builder, const Folded& x, const ConvSite& site);

}  // namespace wavefold
