#pragma once

#include "cpu/memory.h"

namespace impls::cpu {

// The second of two passes, which also corrects the mean. `sum` is from the first.
Moments second_pass(const TypedRoutines& routines, const void* x, size_t n, double sum);

// gamma and beta as floats, with every option applied.
class Weights {
 public:
  explicit Weights(const Call& call);

  // Reads them anew, and multiplies both by `factor`.
  void load(float factor = 1);

  const float* gain = nullptr;
  const float* beta = nullptr;  // null if there is none

 private:
  const float* load_one(const View& weight, float offset, float factor, float* spare) const;

  const Routines& routines_;
  View gamma_;
  View beta_;
  Type cast_;  // f32 if there is none
  bool zero_centered_;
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
  // `sums` are those of the row and of its squares, where they are known.
  [[nodiscard]] Normalizing statistics(const void* x, int64_t index, const SumPair* sums = nullptr) const;
  // With statistics that are known already.
  [[nodiscard]] Normalizing with(const Moments& moments, float rstd, int64_t index) const;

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
  Scratch rows_;
};

}  // namespace impls::cpu
