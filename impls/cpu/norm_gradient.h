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
  [[nodiscard]] Output dx_at(int64_t index) const;
  // Two rows are under way at a time, so each worker has two slots for what is converted.
  [[nodiscard]] GradientRow read(int slot, int64_t index, const void* dy) const;
  // What is left to do once its dx has been computed.
  void complete(const GradientRow& row, int64_t index) const;
  void flush(ColumnSums columns, int64_t part);

  Normalizer normalizer_;
  View mean_;
  View rstd_;
  View dresidual_out_;
  View dresidual_;
  View dgamma_;
  View dbeta_;
  Destination dx_;
  Type dy_type_;
  bool mixed_;                  // then all goes through f32
  Scratch columns_;             // for each worker: dgamma and dbeta
  Scratch floats_;              // for each slot: x, dy, and dresidual_out, which becomes dx
  Scratch parts_;               // for each part: dgamma and dbeta in double
  std::vector<char> has_rows_;  // for each part
};

}  // namespace impls::cpu
