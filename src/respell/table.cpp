#include "respell/table.h"

#include "respell/rows.h"

namespace wavefold {
namespace {

using enum Merit;
constexpr bool kJoinsRegions = true;

constexpr auto kForStoredTypes = std::to_array<Row>({
    {"QLinearConv", "written as a Conv between Q and DQ", write_qlinear_conv_as_qdq, Sure,
     kJoinsRegions},
    {"*", "its integer weights are stored as floats", write_with_float_weights, Sure,
     kJoinsRegions},
});

constexpr auto kForOps = std::to_array<Row>({
    // Audio front and back ends: spectra, framing and overlap-add.
    {"STFT", "written as a convolution", write_stft, Sure, kJoinsRegions},
    {"ReduceSumSquare ReduceL2 ReduceSum", "written, with its STFT, as two convolutions",
     write_stft_power, Sure, kJoinsRegions},
    {"DFT", "written as a 1x1 convolution", write_dft, Sure},
    {"Gather", "its frames are cut by a convolution", write_gathered_frames, Unknown, false, 2},
    {"Reshape", "written, with the Unfold that it ends, as a convolution", write_unfold, Sure,
     false, 2},
    {"Col2Im", "written as a transposed convolution", write_col2im, Sure, kJoinsRegions},
    {"ScatterND ScatterElements", "its frames are added by a transposed convolution",
     write_scattered_frames, Sure, kJoinsRegions},
    // Ops that the provider refuses.
    {"Mul Div", "written, with the Erf ahead of it, as one Gelu", write_gelu, Unknown, false, 3},
    {"ConvTranspose", "written as a plain convolution", write_transposed_as_plain},
    {"ConvTranspose", "its dilation is written as zeros in the kernel",
     write_transposed_without_dilation, Sure},
    {"Clip", "written as a Max and a Min", write_clip_as_max_and_min, Sure},
    {"LSTM GRU", "written without naming its default activations",
     write_without_default_activations, Sure},
    {"Resize", "written with another rounding, and shifted", write_nearest_resize, Unknown,
     kJoinsRegions},
    {"MaxPool", "written as a maximum of shifted copies", write_dilated_max_pool, Unknown},
    {"LpPool GlobalLpPool", "written as a sum of powers", write_lp_pool},
    {"Softsign Celu Shrink Sinh Cosh Asin Acos Atanh", "written by its formula", write_formula,
     Unknown},
    {"ReduceSumSquare ReduceL1 ReduceLogSum ReduceProd", "written by its definition",
     write_reduction, Sure},
    {"Pow", "written with a float exponent", write_power_with_float_exponent, Sure},
    {"Gemm", "written as a MatMul and its factors", write_gemm_with_plain_factors},
    {"Einsum", "written as a MatMul", write_einsum_as_matmul},
    {"LayerNormalization", "its axes are merged into one", write_layer_norm_on_one_axis},
    {"Trilu", "written as a Where", write_triangle_as_where, Sure},
    {"CumSum", "written as a plain running sum", write_plain_cumulative_sum, Sure},
    {"Pad", "written as plain Pads, Slices and Concats", write_plain_pad},
    {"Transpose Reshape", "its Transpose is written with fewer axes",
     write_transpose_in_fewer_axes},
    // Ops that the compiler miscomputes.
    {"Mul", "reads a copy of its Tanh", write_with_copied_tanh, Needed, kJoinsRegions},
    {"", "its operand is repeated beforehand", write_with_repeated_operand, Needed, false, 1,
     find_broadcasts_ahead_of_norms},
    // Slow ops.
    {"AveragePool", "written as a convolution", write_padded_average, Modelled, kJoinsRegions},
    {"AveragePool", "written as a depthwise convolution", write_other_average},
    {"GlobalMaxPool MaxPool", "written as a ReduceMax", write_pool_as_reduction, Sure},
    {"GlobalAveragePool", "written as a ReduceMean", write_pool_as_reduction},
    {"ReduceMin", "written as a ReduceMax of the negated values", write_reduction},
    {"MatMul", "written, with the one-hot ahead of it, as a Gather", write_one_hot_as_gather, Sure},
    {"Gather", "written as Slices", write_gather_as_slices},
    {"ScatterND", "written as a Concat", write_scatter_as_concat},
    {"Slice", "reads from ahead of a ScatterND", write_slice_of_scatter},
});

constexpr auto kForChains = std::to_array<Row>({
    {"", "unrolled, in one cell with the layers and directions beside it", write_unrolled, Unknown,
     false, 1, find_gru_cells},
    {"", "unrolled", write_unrolled, Sure, false, 1, find_rnn_cells},
    {"", "its waveform gets a channel axis, to join a region", write_waveform_chain, Unknown,
     kJoinsRegions, 1, find_waveform_chains},
    {"", "neighbouring bins are moved into the channels of its chain", write_thin_chain, Modelled,
     false, 8, find_thin_chains},
});

}  // namespace

bool Row::takes(std::string_view op) const {
  for (std::size_t at = ops.find(op); !op.empty() && at != std::string_view::npos;
       at = ops.find(op, at + 1)) {
    const std::size_t end = at + op.size();
    if ((at == 0 || ops[at - 1] == ' ') && (end == ops.size() || ops[end] == ' ')) return true;
  }
  return ops == "*";
}

std::span<const Row> rows_for_stored_types() { return kForStoredTypes; }
std::span<const Row> rows_for_ops() { return kForOps; }
std::span<const Row> rows_for_chains() { return kForChains; }

}  // namespace wavefold
