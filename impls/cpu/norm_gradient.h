#pragma once

#include "cpu/normalizer.h"

namespace impls::cpu {

// The backward pass of a norm, a run of rows at a time. dgamma and dbeta are summed in a fixed number of parts, which
// are joined in order, so their bits do not depend on which thread took which part.
class NormGradient {
 public:
  // f32 sums over rows are moved into doubles this often.
  static constexpr int64_t kRowsInFloat = 32;

  // `dy_type` is that of the rows given to add().
  NormGradient(const Call& call, int workers, int64_t parts, Type dy_type);

  void start();
  // Rows `first` to `first + dy.rows`. Only one thread at a time may add to a part.
  void add(int worker, int64_t part, int64_t first, const View& dy);
  void finish();

 private:
  void add_row(int worker, int64_t index, const void* dy, const void* next_dy, float* dgamma, float* dbeta);

  Normalizer normalizer_;
  View mean_;
  View rstd_;
  View dresidual_out_;
  View dresidual_;
  View dgamma_;
  View dbeta_;
  Destination dx_;
  Type dy_type_;
  Scratch floats_;  // for each worker: two sums, then x, dy and dresidual_out where their types differ
  Scratch parts_;   // for each part: dgamma and dbeta in double
};

}  // namespace impls::cpu
