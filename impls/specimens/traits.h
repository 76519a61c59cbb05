// A trait swaps one step of the plain kernel for another, which is either just as sound or a fault that real kernels
// have had.
#pragma once

#include <bitset>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace impls::specimens {

enum class Trait {
  // Sound ways to sum.
  reversed_sums,
  eight_lanes,
  warp_lanes,
  pairwise_sums,
  double_sums,
  lanes_for_one_row,
  atomics,
  fma,
  // Sound ways to normalize.
  welford,
  welford_in_lanes,
  shifted,
  scale_and_shift,
  newton_rsqrt,
  divides,
  uncentred_gradient,
  online,
  smooths_by_lse,
  tanh_by_exp,
  flushes_to_zero,
  reciprocal_scale,
  // Roundings on the way, which a contract may allow.
  stores_steps,
  stores_xhat,
  stores_product,
  stores_gradient,
  stores_logp,
  saves_stored_sum,

  // Faults of sums and of memory.
  dropped_tail,
  dropped_block,
  narrow_row_sums,
  narrow_column_sums,
  dtype_column_sums,
  last_row_dropped,
  first_1024_rows,
  partial_sums_overwritten,
  stale_sum,
  f16_column_sums,
  stride_ignored,
  output_stride_ignored,
  signed_index,
  unsigned_index,
  narrow_input,
  dy_through_f16,
  tail_unwritten,
  grid_limit,
  amax_unwritten,
  adds_to_dgamma,
  reads_past_end,
  reads_before_start,
  writes_whole_vector,
  reuses_dy,
  clears_output_first,
  leaves_mode,
  race,
  // Of statistics.
  n_minus_1,
  eps_outside_root,
  eps_as_floor,
  eps_dropped,
  eps_fixed,
  one_pass_variance,
  f16_squares,
  int32_squares,
  padding_counted,
  padding_in_variance,
  narrow_mean,
  narrow_variance,
  narrow_rstd,
  narrow_saved_statistics,
  unrefined_rsqrt,
  other_centring,
  variance_saved,
  last_axis_only,
  // Of a norm's other steps.
  zero_centered_lost,
  gamma_needs_beta,
  beta_before_gamma,
  bias_lost,
  residual_lost,
  residual_gradient_lost,
  narrow_residual,
  narrow_residual_gradient,
  cast_skipped,
  other_mean_term,
  variance_term_lost,
  gamma_lost_in_dx,
  x_for_xhat,
  xhat_from_y,
  mean_term_twice,
  dgamma_needs_dx,
  // Of casts and scales.
  truncating_cast,
  ties_away,
  subnormals_flushed,
  through_f16,
  clamp_at_448,
  no_saturation,
  zero_point_lost,
  scale_inverted,
  narrow_scale,
  amax_of_positives,
  amax_of_4096,
  history_not_rolled,
  stale_scale,
  margin_ignored,
  mx_rounds_down,
  nibbles_swapped,
  partial_group_skipped,
  scale_of_first_row,
  scales_transposed,
  scale_code_unrounded,
  floor_of_deepgemm,
  // Of softmax and the loss.
  no_max_subtraction,
  max_from_zero,
  max_from_minus_1e4,
  unguarded_blocks,
  unguarded_infinity,
  coarse_exp,
  narrow_log_sum,
  sum_of_dy_lost,
  ignored_rows_counted,
  mean_over_count,
  weights_lost,
  f16_count,
  f16_total,
  dloss_ignored,
  first_dloss_for_all,
  stores_before_dloss,
  smoothing_lost,
  smoothing_spares_target,
  smoothing_in_the_dtype,
  softcap_lost,
  softcap_slope_lost,
  narrow_softcap,
  z_loss_lost,
  z_loss_halved,
  scale_lost,
  sees_ahead,
  // Of gates, modulations, running statistics and rotations.
  narrow_sigmoid,
  sigmoid_detached,
  other_gelu,
  first_sample_for_all,
  momentum_flipped,
  turned_onwards,

  // These happen at width 3 only.
  crashes,
  hangs,
  exits,
  returns_error,
  writes_outside,
  modifies_input,
  writes_nothing,
};

class Traits {
 public:
  Traits() = default;
  Traits(std::initializer_list<Trait> traits) {
    for (const Trait trait : traits) bits_.set(static_cast<size_t>(trait));
  }

  [[nodiscard]] bool has(Trait trait) const { return bits_[static_cast<size_t>(trait)]; }

 private:
  std::bitset<static_cast<size_t>(Trait::writes_nothing) + 1> bits_;
};

struct Specimen {
  std::string name;
  Traits traits;
  std::string ops;  // with spaces around each; all if empty
  std::string contract;
  // Real kernels switch code paths by size. Other cases get the plain kernel.
  int64_t least_cols = 0;
  int64_t least_rows = 0;
  int64_t most_cols = INT64_MAX;
};

std::span<const Specimen> specimens();

}  // namespace impls::specimens
