#pragma once

#include "cpu/memory.h"

namespace impls::cpu {

// The second of two passes, which also corrects the mean.
Moments second_pass(const TypedRoutines& routines, const void* x, size_t n, float mean);

// From the averages of a row and of its squares if its mean is small, and else from a second pass.
inline Moments moments_of(const TypedRoutines& routines, const void* x, size_t n, double mean, double mean_square) {
  // With sums of depth D and mean^2 <= var / 16, this variance errs by less than (1.6 D + 1.1) u var. D is at most 28,
  // so that is within the (46 + 5) u var of two passes at the declared depth.
  if (17 * mean * mean <= mean_square && std::isfinite(mean_square)) {
    return {static_cast<float>(mean), 0, mean_square - mean * mean};
  }
  return second_pass(routines, x, n, static_cast<float>(mean));
}

// gamma and beta as floats, with every option applied.
class Weights {
 public:
  explicit Weights(const Call& call);

  // Reads them anew, and multiplies both by `factor`.
  void load(float factor = 1);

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
    Moments moments{0, 0, sums.second * share_};
    if (centred) moments = moments_of(routines[type], x, cols, sums.first * share_, sums.second * share_);
    return {moments.mean, moments.rest, static_cast<float>(1 / std::sqrt(moments.variance + eps_))};
  }
  [[nodiscard]] Statistics statistics(const void* x) const { return statistics(x, routines[type].sums(x, cols)); }
  [[nodiscard]] Normalizing with(const Statistics& statistics, int64_t index) const;

  const Routines& routines;
  Weights weights;
  int64_t cols;
  bool centred;
  Type type;

 private:
  View x_;
  View residual_;
  View sum_;  // where the sum goes, if it is an output
  double eps_;
  double share_;  // 1 / cols
  Scratch rows_;
};

}  // namespace impls::cpu
