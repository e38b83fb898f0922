// The exact rewrites. Each is a row of the table in table.cpp.
#pragma once

#include "respell/speller.h"

namespace wavefold {

// einsum.cpp
bool write_einsum_as_matmul(Speller& speller);

// formulas.cpp
bool write_formula(Speller& speller);
bool write_reduction(Speller& speller);
bool write_clip_as_max_and_min(Speller& speller);
bool write_power_with_float_exponent(Speller& speller);
bool write_gemm_with_plain_factors(Speller& speller);
bool write_layer_norm_on_one_axis(Speller& speller);
bool write_triangle_as_where(Speller& speller);
bool write_plain_cumulative_sum(Speller& speller);
bool write_plain_pad(Speller& speller);

// framing.cpp
bool write_gathered_frames(Speller& speller);
bool write_unfold(Speller& speller);
bool write_col2im(Speller& speller);
bool write_scattered_frames(Speller& speller);

// gelu.cpp
bool write_gelu(Speller& speller);

// indexing.cpp
bool write_gather_as_slices(Speller& speller);
bool write_scatter_as_concat(Speller& speller);
bool write_slice_of_scatter(Speller& speller);
bool write_one_hot_as_gather(Speller& speller);
bool write_transpose_in_fewer_axes(Speller& speller);

// miscomputed.cpp
std::vector<Group> find_broadcasts_ahead_of_norms(const Speller& speller);
bool write_with_repeated_operand(Speller& speller);
bool write_with_copied_tanh(Speller& speller);

// pools.cpp
bool write_padded_average(Speller& speller);
bool write_other_average(Speller& speller);
bool write_pool_as_reduction(Speller& speller);
bool write_dilated_max_pool(Speller& speller);
bool write_lp_pool(Speller& speller);

// quantized.cpp
bool write_qlinear_conv_as_qdq(Speller& speller);
bool write_with_float_weights(Speller& speller);

// recurrent.cpp
bool write_without_default_activations(Speller& speller);
std::vector<Group> find_gru_cells(const Speller& speller);
std::vector<Group> find_rnn_cells(const Speller& speller);
bool write_unrolled(Speller& speller);

// resize.cpp
bool write_nearest_resize(Speller& speller);

// spectra.cpp
bool write_stft(Speller& speller);
bool write_stft_power(Speller& speller);
bool write_dft(Speller& speller);

// thin_convs.cpp
std::vector<Group> find_thin_chains(const Speller& speller);
bool write_thin_chain(Speller& speller);

// transposed_conv.cpp
bool write_transposed_as_plain(Speller& speller);
bool write_transposed_without_dilation(Speller& speller);

// waveform.cpp
std::vector<Group> find_waveform_chains(const Speller& speller);
bool write_waveform_chain(Speller& speller);

}  // namespace wavefold
