#include "lower/methods.h"

#include "htp/remedies.h"
#include "lower/lowering.h"
#include "lower/sliding.h"

namespace wavefold {
namespace {

bool always(const ConvSite& /*site*/) { return true; }
bool can_slide(const ConvSite& site) {
  const Index tile = tile_length(site.stage.columns, site.input, site.precision);
  return can_slide_in(site.stage, reach_of(site.conv.taps), tile);
}
bool slides_groups(const ConvSite& site) { return site.conv.groups > 1 && can_slide(site); }
bool writes_phases(const ConvSite& site) {
  return site.stage.phases * site.conv.taps.upsample > 1 && site.conv.taps.count > 1;
}

template <Method kMethod>
constexpr MethodRow in_stage_layout(std::string_view name,
                                    bool (*can_write)(const ConvSite&) = can_slide) {
  return {kMethod, name, can_write,
          [](const ConvSite& site) { return input_layout(site.conv, site.stage, kMethod); },
          [](Builder& builder, const Folded& x, const ConvSite& site) {
            const Index tile = tile_length(site.stage.columns, site.input, site.precision);
            return convolve(builder, x, site.conv, site.output, {kMethod, tile});
          }};
}

Layout one_row(const ConvSite& site) { return {.width = site.input.length}; }

constexpr auto kMethods = std::to_array<MethodRow>({
    in_stage_layout<Method::Aligned>("aligned"),
    in_stage_layout<Method::Exact>("exact"),
    in_stage_layout<Method::Gathered>("gathered", always),
    in_stage_layout<Method::Split>("split"),
    {Method::AsItWas, "as it was", can_write_as_it_was, one_row, write_as_it_was},
    {Method::FoldedKernel, "folded kernel", can_fold_kernel, one_row, write_folded_kernel},
    {Method::WideFoldedKernel, "wide folded kernel", can_fold_kernel, one_row,
     write_wide_folded_kernel},
    {Method::Vertical, "vertical", can_write_vertically, one_row, write_vertically},
    in_stage_layout<Method::Blocks>("blocks", slides_groups),
    in_stage_layout<Method::ByPhase>("by phase", writes_phases),
});

}  // namespace

ConvSite site_of(const RegionPlan& plan, Index step) {
  const Region& region = plan.staged->region;
  const Step& conv = region.steps[step];
  return {*conv.as<Convolve>(),
          region.signals[conv.inputs[0]],
          region.signals[conv.output],
          plan.layouts[plan.staged->stages.of_step[step]],
          plan.precision,
          has_past(conv)};
}

Index reach_of(const Taps& taps) {
  return (std::max(-taps.first(), taps.last()) / (taps.stride * taps.upsample)) + 1;
}

bool can_slide_in(const Layout& layout, Index reach, Index tile) {
  const Index halo = std::max<Index>(ceil_div(reach, layout.phases), 2);
  return layout.rows == 1 || reach <= 1 || !row_is_within_halo(layout.width, halo, tile);
}

std::span<const MethodRow> all_methods() { return kMethods; }

const MethodRow& usable_method(Method wanted, const ConvSite& site) {
  const MethodRow& row = kMethods.at(static_cast<std::size_t>(wanted));
  const bool needs_halo = site.has_past || site.conv.repeats_edges;
  const bool can_write = (keeps_stage_layout(wanted) || !needs_halo) && row.can_write(site);
  const Method otherwise = can_slide(site) ? Method::Exact : Method::Gathered;
  return can_write ? row : kMethods.at(static_cast<std::size_t>(otherwise));
}

}  // namespace wavefold
