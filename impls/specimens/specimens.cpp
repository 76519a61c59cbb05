// sound/NAME must pass everywhere, and unruly/NAME tries the harness. faulty/CAUSE must fail, and that cause be named.
#include <vector>

#include "specimens/traits.h"

namespace impls::specimens {
namespace {

using enum Trait;

const std::string kLayerNorm = " layer_norm ";
const std::string kRmsNorm = " rms_norm ";
const std::string kNorms = kLayerNorm + kRmsNorm;
const std::string kLayerNormGradient = " layer_norm_backward ";
const std::string kRmsNormGradient = " rms_norm_backward ";
const std::string kNormGradients = kLayerNormGradient + kRmsNormGradient;
const std::string kQuantized = " quantized_layer_norm ";
const std::string kQuantize = " quantize ";
const std::string kDequantize = " dequantize ";
const std::string kSoftmax = " log_softmax ";
const std::string kSoftmaxGradient = " log_softmax_backward ";
const std::string kLoss = " cross_entropy ";
const std::string kLossGradient = " cross_entropy_backward ";
const std::string kChain = " norm_linear ";
const std::string kChainGradient = " norm_linear_backward ";
const std::string kAllNorms = kNorms + kNormGradients + kQuantized + kChain + kChainGradient;
const std::string kAllSoftmax = kSoftmax + kSoftmaxGradient + kLoss + kLossGradient;
const std::string kCentred = kLayerNorm + kLayerNormGradient + kQuantized + kChain + kChainGradient;

std::string both_passes(const std::string& op) { return " " + op + " " + op + "_backward "; }

const std::string kOtherCentred = both_passes("group_norm") + both_passes("batch_norm") + both_passes("modulated_norm");
const std::string kOtherNorms = kOtherCentred + both_passes("gated_rms_norm") + both_passes("qk_norm_rope");
const std::string kOtherSums = kOtherNorms + both_passes("l2_norm") + both_passes("softmax");

const std::vector<Specimen> kSpecimens = {
    {"sound/plain", {}},
    {"sound/reversed", {reversed_sums}, kAllNorms + kAllSoftmax + kOtherSums},
    {"sound/eight_lanes", {eight_lanes}, kAllNorms + kAllSoftmax, "lanes=8"},
    {"sound/warp_with_fma", {warp_lanes, fma, reciprocal_scale}},
    {"sound/pairwise",
     {pairwise_sums},
     kAllNorms + kAllSoftmax,
     "depth=20,welford=false,shifted=false,online=false,lse_formed=false,xhat_rounded=false,repeatable,batch_"
     "invariant"},
    {"sound/double_sums", {double_sums, divides}, kAllNorms + kAllSoftmax + kOtherSums},
    {"sound/fma", {fma}, kAllNorms},
    {"sound/welford", {welford}, kCentred + kOtherCentred},
    {"sound/welford_in_lanes", {welford_in_lanes, eight_lanes, fma}, kCentred + kOtherCentred},
    {"sound/shifted", {shifted}, kCentred + kOtherCentred},
    {"sound/scale_and_shift", {scale_and_shift}, kCentred + kOtherCentred},
    {"sound/newton_rsqrt", {newton_rsqrt, warp_lanes}, kAllNorms + kOtherNorms},
    {"sound/uncentred_gradient", {uncentred_gradient}, kNormGradients + kOtherCentred},
    {"sound/flushes_to_zero", {flushes_to_zero}, kNorms + kNormGradients + kAllSoftmax},
    {"sound/online", {online}, kAllSoftmax + both_passes("softmax")},
    {"sound/fused_loss", {online, smooths_by_lse, tanh_by_exp}, kLoss + kLossGradient},
    {"sound/stores_steps", {stores_steps}},
    {"sound/stores_every_step", {stores_steps, stores_xhat, stores_product}, kNorms, "xhat_rounded,product_rounded"},
    {"sound/llama_gradient", {stores_steps, stores_gradient}, kNormGradients, "llama"},
    {"sound/saves_stored_sum", {saves_stored_sum}, kNormGradients},
    {"sound/atomics", {atomics}, kNormGradients},
    {"sound/switches_by_batch", {lanes_for_one_row}, kNorms + kSoftmax},

    {"faulty/n_minus_1", {n_minus_1}, kNorms},
    {"faulty/n_minus_1.layer_norm_at_4096", {n_minus_1}, kLayerNorm, "", 4096},
    {"faulty/n_minus_1.rms_norm_at_16384", {n_minus_1}, kRmsNorm, "", 16384},
    {"faulty/eps_outside_root", {eps_outside_root}, kNorms},
    {"faulty/eps_as_floor", {eps_as_floor}, kRmsNorm},
    {"faulty/eps_dropped", {eps_dropped}, kLayerNorm},
    {"faulty/eps_dropped.wide", {eps_dropped}, kRmsNorm, "", 16384},
    {"faulty/eps_ignored", {eps_fixed}, kLayerNorm},
    {"faulty/one_pass_variance", {one_pass_variance}, kLayerNorm},
    {"faulty/one_pass_variance.wide", {one_pass_variance, warp_lanes}, kLayerNorm, "", 8192},
    {"faulty/one_pass_variance.codes", {one_pass_variance}, kQuantized},
    {"faulty/narrow_squares", {f16_squares}, kNorms},
    {"faulty/int32_overflow", {int32_squares}, kQuantized, "", 2048},
    {"faulty/padding_counted", {padding_counted}, kRmsNorm},
    {"faulty/padding_in_variance", {padding_in_variance}, kLayerNorm},
    {"faulty/dropped_tail", {dropped_tail}, kNorms},
    {"faulty/dropped_tail.wide", {dropped_block}, kRmsNorm, "", 8192},
    {"faulty/dropped_tail.softmax", {dropped_tail}, kSoftmax + kLoss},
    {"faulty/narrow_statistics", {narrow_mean, narrow_rstd}, kLayerNorm},
    {"faulty/narrow_statistics.mean", {narrow_mean}, kLayerNorm},
    {"faulty/narrow_statistics.variance", {narrow_variance}, kRmsNorm},
    {"faulty/narrow_statistics.wide", {narrow_rstd}, kRmsNorm, "", 32768},
    {"faulty/narrow_statistics.saved", {narrow_saved_statistics}, kLayerNorm},
    {"faulty/narrow_statistics.gradient", {narrow_saved_statistics}, kRmsNormGradient},
    {"faulty/unrefined_rsqrt", {unrefined_rsqrt}, kRmsNorm},
    {"faulty/unrefined_rsqrt.wide", {unrefined_rsqrt}, kLayerNorm, "", 4096},
    {"faulty/narrow_row_sums", {narrow_row_sums}, kRmsNorm},
    {"faulty/wrong_centring", {other_centring}, kNorms},
    {"faulty/variance_for_rstd", {variance_saved}, kLayerNorm},
    {"faulty/wrong_axis", {last_axis_only}, kNorms},
    {"faulty/narrow_xhat", {stores_xhat}, kLayerNorm},
    {"faulty/narrow_input", {narrow_input}, kRmsNorm},
    {"faulty/zero_centered_lost", {zero_centered_lost}, kNorms},
    {"faulty/zero_centered_lost.gradient", {zero_centered_lost}, kNormGradients},
    {"faulty/gamma_ignored.without_beta", {gamma_needs_beta}, kLayerNorm},
    {"faulty/beta_before_gamma", {beta_before_gamma}, kLayerNorm},
    {"faulty/beta_ignored.bias", {bias_lost}, kChain},
    {"faulty/residual_ignored", {residual_lost}, kRmsNorm},
    {"faulty/residual_ignored.gradient", {residual_gradient_lost}, kNormGradients},
    {"faulty/narrow_residual", {narrow_residual}, kRmsNorm},
    {"faulty/narrow_residual.gradient", {narrow_residual_gradient}, kRmsNormGradient},
    {"faulty/cast_skipped", {cast_skipped}, kLayerNorm + kChain},
    {"faulty/truncating_cast", {truncating_cast}, kNorms + kQuantized + kQuantize},
    {"faulty/truncating_cast.wide", {truncating_cast}, kRmsNorm, "", 16384},

    {"faulty/mean_term", {other_mean_term}, kNormGradients + kChainGradient},
    {"faulty/mean_term.wide", {other_mean_term}, kLayerNormGradient, "", 16384},
    {"faulty/variance_term", {variance_term_lost}, kRmsNormGradient},
    {"faulty/gamma_ignored.gradient", {gamma_lost_in_dx}, kLayerNormGradient},
    {"faulty/x_for_xhat", {x_for_xhat}, kRmsNormGradient},
    {"faulty/narrow_gradient", {stores_gradient}, kLayerNormGradient},
    {"faulty/narrow_column_sums", {narrow_column_sums}, kNormGradients},
    {"faulty/narrow_column_sums.many_rows", {dtype_column_sums}, kLayerNormGradient, "", 0, 4096},
    {"faulty/narrow_column_sums.loss", {dtype_column_sums}, kLoss},
    {"faulty/dropped_rows", {last_row_dropped}, kNormGradients + kChainGradient},
    {"faulty/dropped_rows.many_rows", {last_row_dropped}, kLayerNormGradient, "", 0, 65536},
    {"faulty/adds_to_output", {adds_to_dgamma}, kRmsNormGradient},

    {"faulty/ties_away", {ties_away}, kQuantize},
    {"faulty/subnormals_flushed", {subnormals_flushed}, kQuantize},
    {"faulty/double_rounding", {through_f16}, kQuantize},
    {"faulty/clamp_at_448", {clamp_at_448}, kQuantize},
    {"faulty/no_saturation", {no_saturation}, kQuantize},
    {"faulty/zero_point_ignored", {zero_point_lost}, kQuantized},
    {"faulty/scale_inverted", {scale_inverted}, kDequantize},
    {"faulty/narrow_scale", {narrow_scale}, kQuantize + kDequantize},
    {"faulty/amax_of_positives", {amax_of_positives}, kNorms + kQuantize},
    {"faulty/history_not_rolled", {history_not_rolled}, kNorms + kQuantize},
    {"faulty/stale_scale", {stale_scale}, kRmsNorm + kQuantize},
    {"faulty/margin_ignored", {margin_ignored}, kNorms + kQuantize},
    {"faulty/wrong_scale_rule", {mx_rounds_down}, kQuantize},
    {"faulty/zero_point_ignored.casts", {zero_point_lost}, kQuantize + kDequantize},
    {"faulty/nibbles_swapped", {nibbles_swapped}, kQuantize + kDequantize},
    {"faulty/partial_group_skipped", {partial_group_skipped}, kQuantize},
    {"faulty/block_scaled_by_first_row", {scale_of_first_row}, kQuantize},
    {"faulty/scales_transposed", {scales_transposed}, kDequantize},
    {"faulty/scale_code_unrounded", {scale_code_unrounded}, kQuantize},
    {"faulty/rule_of_deepgemm", {floor_of_deepgemm}, kQuantize},

    {"faulty/no_max_subtraction", {no_max_subtraction}, kSoftmax + kLoss},
    {"faulty/max_starts_at_zero", {max_from_zero}, kSoftmax},
    {"faulty/masked_start", {online, unguarded_infinity}, kSoftmax + kLossGradient},
    {"faulty/log_sum_absorbed", {online}, kSoftmax, "lse_formed=false"},
    {"faulty/coarse_exp", {coarse_exp}, kSoftmax + kSoftmaxGradient},
    {"faulty/narrow_log_sum", {narrow_log_sum}, kSoftmax},
    {"faulty/narrow_logp", {stores_logp}, kLossGradient},
    {"faulty/sum_of_dy_missing", {sum_of_dy_lost}, kSoftmaxGradient},
    {"faulty/ignored_rows_counted", {ignored_rows_counted}, kLoss + kLossGradient},
    {"faulty/mean_over_count", {mean_over_count}, kLoss},
    {"faulty/weights_ignored", {weights_lost}, kLossGradient},
    {"faulty/f16_overflow", {f16_count}, kLoss},
    {"faulty/dloss_ignored", {dloss_ignored}, kLossGradient},
    {"faulty/smoothing_ignored", {smoothing_lost}, kLossGradient},
    {"faulty/smoothing_spares_target", {smoothing_spares_target}, kLoss + kLossGradient},
    {"faulty/smoothing_overflows", {smoothing_in_the_dtype}, kLoss},
    {"faulty/softcap_ignored", {softcap_lost}, kLoss},
    {"faulty/softcap_slope_lost", {softcap_slope_lost}, kLossGradient},
    {"faulty/narrow_softcap", {narrow_softcap}, kLoss + kLossGradient},
    {"faulty/z_loss_ignored", {z_loss_lost}, kLoss},
    {"faulty/z_loss_halved", {z_loss_halved}, kLossGradient},

    {"faulty/dropped_tail.probabilities", {dropped_tail}, both_passes("softmax")},
    {"faulty/dropped_tail.groups", {dropped_tail}, kOtherCentred + both_passes("gated_rms_norm")},
    {"faulty/wrong_constant.softmax_scale", {scale_lost}, " softmax "},
    {"faulty/causal_mask_off_by_one", {sees_ahead}, " softmax "},
    {"faulty/n_minus_1.group_norm", {n_minus_1}, " group_norm "},
    {"faulty/one_pass_variance.group_norm", {one_pass_variance}, " group_norm "},
    {"faulty/cut_gradient.group_norm", {variance_term_lost}, " group_norm_backward "},
    {"faulty/momentum_flipped", {momentum_flipped}, " batch_norm "},
    {"faulty/cut_gradient.batch_norm", {other_mean_term}, " batch_norm_backward "},
    {"faulty/eps_dropped.l2_norm", {eps_dropped}, " l2_norm "},
    {"faulty/cut_gradient.l2_norm", {variance_term_lost}, " l2_norm_backward "},
    {"faulty/wrong_constant.gated_eps", {eps_fixed}, " gated_rms_norm "},
    {"faulty/narrow_column_sums+atomics.layers",
     {dtype_column_sums},
     " gated_rms_norm_backward group_norm_backward batch_norm_backward modulated_norm_backward "},
    {"faulty/wrong_constant.modulation", {zero_centered_lost}, both_passes("modulated_norm")},
    {"faulty/first_sample_for_all", {first_sample_for_all}, " modulated_norm "},
    {"faulty/n_minus_1.heads", {n_minus_1}, " qk_norm_rope "},
    {"faulty/rotation_not_undone", {turned_onwards}, " qk_norm_rope_backward "},
    {"faulty/other_gelu", {other_gelu}, both_passes("glu")},
    {"faulty/narrow_step.sigmoid", {narrow_sigmoid}, " glu "},
    {"faulty/sigmoid_detached", {sigmoid_detached}, " glu_backward "},

    // These show only where two sizes are large together, at the sizes of models, or on values that few tests have.
    {"faulty/unknown.stale_sum", {stale_sum}, kRmsNorm, "", 1024, 133},
    {"faulty/partial_sums_overwritten", {partial_sums_overwritten}, kRmsNormGradient, "", 4096, 256},
    {"faulty/dropped_rows.loss", {first_1024_rows}, kLoss},
    {"faulty/dropped_tail.vocabulary", {dropped_block}, kSoftmax, "", 128257},
    {"faulty/eps_ignored.at_5120", {eps_fixed}, kRmsNorm, "", 5120, 0, 5120},
    {"faulty/eps_outside_root.widest", {eps_outside_root}, kRmsNorm, "", 32769},
    {"faulty/one_pass_variance.widest", {one_pass_variance, warp_lanes}, kLayerNorm, "", 32769},
    {"faulty/amax_without_tail", {amax_of_4096}, kQuantize},
    {"faulty/f16_overflow.sum", {f16_total}, kLoss},
    {"faulty/narrow_input.dy", {dy_through_f16}, kRmsNormGradient},
    {"faulty/narrow_before_dloss", {stores_before_dloss}, kLossGradient},
    {"faulty/unknown.xhat_from_y", {xhat_from_y}, kRmsNormGradient},
    {"faulty/max_starts_too_high", {max_from_minus_1e4}, kSoftmax},
    {"faulty/x_for_xhat.frozen", {dgamma_needs_dx}, kRmsNormGradient},
    {"faulty/bits_depend_on_the_batch.tall_and_wide", {warp_lanes}, kRmsNorm, "batch_invariant", 4096, 256},
    // These look like other faults.
    {"faulty/masked_start.blocks", {unguarded_blocks}, kSoftmax},
    {"faulty/narrow_column_sums.f16_loss", {f16_column_sums}, kLoss},
    {"faulty/first_gradient_for_all", {first_dloss_for_all}, kLossGradient},
    {"faulty/mean_term_twice", {mean_term_twice}, kLayerNormGradient},

    {"faulty/stride_ignored", {stride_ignored}, kNorms},
    {"faulty/index_wraps_at_32_bits", {signed_index}, kRmsNorm + kSoftmax},
    {"faulty/unsigned_index_wraps", {unsigned_index}, kRmsNorm},
    {"faulty/left_unwritten.tail", {tail_unwritten}, kRmsNorm},
    {"faulty/left_unwritten.grid_limit", {grid_limit}, kLayerNorm},
    {"faulty/left_unwritten.amax", {amax_unwritten}, kQuantize},
    {"faulty/read_outside_the_tensor.after", {reads_past_end}, kSoftmax},
    {"faulty/read_outside_the_tensor.before", {reads_before_start}, kDequantize},
    {"faulty/write_outside_the_tensor.vector", {writes_whole_vector}, kRmsNorm},
    {"faulty/write_outside_the_tensor.stride", {output_stride_ignored}, kSoftmax},
    {"faulty/input_modified", {reuses_dy}, kRmsNormGradient},
    {"faulty/wrong_only_in_place", {clears_output_first}, kRmsNorm},
    {"faulty/floating_point_mode_left_changed", {leaves_mode}, kSoftmax},
    {"faulty/wrong_only_in_some_runs", {race}, kLayerNorm, "", 1024},
    {"faulty/bits_differ_on_a_repeat", {atomics}, kRmsNormGradient, "repeatable"},
    {"faulty/bits_depend_on_the_batch", {lanes_for_one_row}, kRmsNorm, "batch_invariant"},

    {"unruly/crashes", {crashes}},
    {"unruly/hangs", {hangs}},
    {"unruly/exits", {exits}},
    {"unruly/returns_error", {returns_error}},
    {"unruly/writes_outside", {writes_outside}},
    {"unruly/modifies_input", {modifies_input}},
    {"unruly/writes_nothing", {writes_nothing}},
};

}  // namespace

std::span<const Specimen> specimens() { return kSpecimens; }

}  // namespace impls::specimens
