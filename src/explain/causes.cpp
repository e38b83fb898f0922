#include "explain/causes.h"

#include <algorithm>

#include "htp/remedies.h"

namespace wavefold {
namespace {

constexpr Index kThinChannels = 2 * kTileDepth;
constexpr Index kLongKernel = 11;

constexpr std::string_view kStrips =
    "The compiler cuts a signal that runs down the height (Hx1) into strips of 8 samples, one op "
    "each, which fill one column of their tiles; the count grows with the length.";
constexpr std::string_view kFolded =
    "The compiler folds a 1xW conv into 8 rows, one layer at a time, and copies each row's halo "
    "from its neighbours before every conv.";
constexpr std::string_view kHeightOne =
    "A tile is 8 high, so at height 1 seven eighths of the work and of the memory is padding.";

bool in_form(const RunningNode& site, Form form) { return site.tiling->form() == form; }

bool ran(const RunningNode& site, std::string_view kernel) {
  return std::ranges::any_of(site.tiling->pieces, [&](const Pieces& pieces) {
    return pieces.kernel.find(kernel) != std::string::npos;
  });
}

/// Whether the schematic shows the kernel or, with no schematic, the shapes predict it.
bool ran_or_expected(const RunningNode& site, std::string_view kernel, bool expected) {
  const std::vector<Pieces>& pieces = site.tiling->pieces;
  return !pieces.empty() && (pieces.front().kernel.empty() ? expected : ran(site, kernel));
}

bool in_strips(const RunningNode& site) {
  return in_form(site, Form::Strips) && site.tiling->whole[2] == 1;
}

bool transposed_at_height_one(const RunningNode& site) {
  return in_form(site, Form::HeightOne) && site.node.is("ConvTranspose");
}

bool strided_at_height_one(const RunningNode& site) {
  return in_form(site, Form::HeightOne) && site.node.is("Conv") && site.node.stride() > 1;
}

bool unfolded_conv(const RunningNode& site) {
  return in_form(site, Form::HeightOne) && site.node.is("Conv") && site.node.stride() == 1;
}

bool other_at_height_one(const RunningNode& site) {
  return in_form(site, Form::HeightOne) && !site.node.is_conv();
}

bool folded_conv(const RunningNode& site) {
  return in_form(site, Form::Folded) && site.node.kernel() > 1;
}

bool halo_longer_than_row(const RunningNode& site) {
  return in_form(site, Form::Folded) &&
         halo_outruns_folded_row(site.tiling->whole[2], site.node.halo());
}

bool thin_dilation(const RunningNode& site) {
  return site.node.dilation() > 1 && site.tiling->whole[3] <= kThinChannels &&
         ran_or_expected(site, "DilatedConv", site.node.is("Conv"));
}

bool long_kernel(const RunningNode& site) {
  return site.node.is("Conv") && (site.node.dilation() == 1 || site.node.kernel() >= kLongKernel) &&
         ran_or_expected(site, "DilatedConv", site.node.kernel() >= kLongKernel);
}

bool few_channels(const RunningNode& site) {
  return site.node.is_conv() && site.tiling->computes && site.tiling->whole[3] <= kTileDepth / 2;
}

bool ahead_of_first_conv(const RunningNode& site) {
  if (!site.tiling->channel_first || !site.tiling->computes || !site.node.is_elementwise()) {
    return false;
  }
  const std::optional<NodeView> reader = site.node.first_reader();
  return reader && reader->is_conv();
}

bool lone_gelu(const RunningNode& site) {
  const std::optional<NodeView> producer = site.node.producer(0);
  return ran(site, "Gelu") && !(producer && producer->is("Conv"));
}

bool per_channel_operand(const RunningNode& site) {
  const Shape* left = site.node.input_shape(0);
  const Shape* right = site.node.input_shape(1);
  if (left == nullptr || right == nullptr || !site.node.is_elementwise()) return false;
  const auto [fewer, more] = std::minmax({element_count(*left), element_count(*right)});
  return fewer > 1 && fewer < more && fewer == site.tiling->whole[3] &&
         (ran(site, "Mul.") || ran(site, "Add.") || ran(site, "Sub."));
}

bool add_as_conv(const RunningNode& site) { return site.node.is("Add") && ran(site, "ConvLayer"); }

bool backward_slice(const RunningNode& site) {
  return site.node.steps_backwards() && ran(site, "StridedSlice");
}

constexpr auto kCauses = std::to_array<Cause>({
    {"wrong_fold", "WRONG RESULTS are likely: a halo is longer than its row",
     "When the compiler (QAIRT 2.51) folds a conv whose padding exceeds an eighth of its length, "
     "the output is wrong on its emulator; check the model on the emulator before you use it.",
     0, halo_longer_than_row, true},
    {"strips", "Hx1 is cut into strips of 8 samples", kStrips, 0.75, in_strips},
    {"elementwise_at_height_one", "Ops between the convs are left at height 1",
     "The compiler folds convs into rows but not Div, norms or some activations, and a tile is 8 "
     "high, so seven eighths of their work and memory is padding.",
     0.875, other_at_height_one},
    {"transposed_conv", "Transposed convs are left at height 1",
     "The compiler does not fold a ConvTranspose into rows, so seven eighths of each tile is "
     "padding, and more ops then interleave its phases.",
     0.875, transposed_at_height_one},
    {"strided_conv", "Strided convs are left at height 1",
     "The compiler does not fold a strided conv into rows, so seven eighths of each tile is "
     "padding.",
     0.875, strided_at_height_one},
    {"unfolded_conv", "Convs are left at height 1",
     "The compiler folds only a centred conv whose length 8 divides, and none that is depthwise or "
     "quantized, so seven eighths of each tile is padding.",
     0.875, unfolded_conv},
    {"thin_dilation", "Dilated convs on few channels",
     "A dilated conv runs on the compiler's general conv op, which is several times slower than "
     "the fast one when the layer is thin.",
     0.6, thin_dilation},
    {"long_kernel", "Long kernels miss the fast conv op",
     "A kernel of 11 or more runs on the op for dilated convs, which is slower than the fast one, "
     "and far slower on strips.",
     0.4, long_kernel},
    {"few_channels", "Convs with too few channels to fill a tile",
     "A tile is 32 channels deep, so a conv with few output channels costs as much as one with 32.",
     0.5, few_channels},
    {"channel_first", "An activation ahead of the first conv",
     "It runs before the input is changed to channel-last, with time as the tiles' depth.", 0.5,
     ahead_of_first_conv},
    {"gelu", "GELU away from a conv",
     "GELU is tens of times faster straight after a conv than anywhere else.", 0.9, lone_gelu},
    {"pow", "Pow runs as a general power",
     "Pow costs more than ten times a Mul, even for an exponent of 2.", 0.9,
     [](const RunningNode& site) { return ran(site, "Pow"); }},
    {"sin", "Sin runs on the vector unit",
     "Sin is among the dearest elementwise ops, and its cost depends on the shape of its pieces.",
     0.3, [](const RunningNode& site) { return ran(site, "Sin"); }},
    {"per_channel_operand", "Per-channel scales and shifts run as ops of their own",
     "Mul or Add by one value per channel costs about ten times as much as between two tensors of "
     "one shape.",
     0.8, per_channel_operand},
    {"backward_slice", "A Slice with a negative step",
     "A flip runs on the general strided slice, which is far slower than a plain one.", 1,
     backward_slice},
    {"add_as_conv", "Adds run as convs",
     "The compiler runs an Add as a Concat and a 1x1 conv, 32 channels at a time.", 0.15,
     add_as_conv},
    {"compiler_fold", "The compiler folds each conv into 8 rows by itself", kFolded, 0.2,
     folded_conv},
});

}  // namespace

std::span<const Cause> layer_causes() { return kCauses; }

std::string_view sentence_for(Form form) {
  switch (form) {
    case Form::Strips:
      return kStrips;
    case Form::Folded:
      return kFolded;
    case Form::HeightOne:
      return kHeightOne;
    default:
      return "";
  }
}

}  // namespace wavefold
