#pragma once

#include "cpu/memory.h"

namespace impls::cpu {

// From the second of two passes, which also corrects the mean: the sums of n deviations from it, and of their squares.
Moments corrected_moments(SumPair deviations, size_t n, float mean);

// Whether the averages of a row and of its squares give the variance. With sums of depth D and mean^2 <= var / 16, it
// errs by less than (1.6 D + 1.1) u var. D is at most 28, so that is within the (46 + 5) u var of two passes at the
// declared depth.
inline bool is_mean_small(double mean, double mean_square) {
  return 17 * mean * mean <= mean_square && std::isfinite(mean_square);
}

inline Moments moments_of(const TypedRoutines& routines, const void* x, size_t n, double mean, double mean_square) {
  const auto rounded = static_cast<float>(mean);
  if (is_mean_small(mean, mean_square)) return {rounded, 0, mean_square - mean * mean};
  return corrected_moments(routines.deviations(x, n, rounded), n, rounded);
}

// The runs of rows that have a gamma and a beta of their own. Only AdaLN has more than one.
struct Samples {
  explicit Samples(const Call& call)
      : count(call["shift"] ? call.shape[0] : 1), rows(call["shift"] ? call.shape[1] : call.rows) {}

  int64_t count;
  int64_t rows;
};

// gamma and beta as floats, with every option applied.
class Weights {
 public:
  explicit Weights(const Call& call);

  // Reads them anew, and multiplies both by `factor`.
  void load(float factor = 1, int64_t sample = 0);

  const float* gain = nullptr;
  const float* beta = nullptr;  // null if there is neither beta nor a mean

 private:
  const float* load_one(const View& weight, float offset, float factor, float* spare) const;

  const Routines& routines_;
  View gamma_;
  View beta_;
  Type cast_;  // f32 if there is none
  bool zero_centered_;
  bool centred_;
  Scratch floats_;
  Scratch narrowed_;
};

// What the forward and the backward pass share: the row that is normalized, and its statistics.
class Normalizer {
 public:
  Normalizer(const Call& call, int workers);

  // x, cast or with its residual added. It has the type `type`.
  [[nodiscard]] const void* row(int worker, int64_t index) const;
  // Whether that is x as it stands.
  [[nodiscard]] bool is_direct() const { return !residual_ && type == x_.type; }
  // `sums` are those of the row and of its squares.
  [[nodiscard]] Statistics statistics(const void* x, SumPair sums) const {
    Moments moments{0, 0, std::max(sums.second * share, floor_)};
    if (centred) moments = moments_of(routines[type], x, cols, sums.first * share, sums.second * share);
    return {moments.mean, moments.rest, static_cast<float>(1 / std::sqrt(moments.variance + eps_))};
  }
  [[nodiscard]] Statistics statistics(const void* x) const { return statistics(x, routines[type].sums(x, cols)); }
  // Then rstd does not depend on the row.
  [[nodiscard]] bool is_at_floor(const Statistics& statistics) const { return statistics.rstd >= highest_rstd_; }
  [[nodiscard]] Normalizing with(const Statistics& statistics, int64_t index) const;

  const Routines& routines;
  Weights weights;
  int64_t cols;
  bool centred;
  Type type;
  double share;  // of each element in a mean; l2_norm takes a sum instead

 private:
  View x_;
  View residual_;
  View sum_;  // where the sum goes, if it is an output
  double eps_;
  double floor_;  // of the squares
  float highest_rstd_;
  Scratch rows_;
};

}  // namespace impls::cpu
