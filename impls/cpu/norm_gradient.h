#pragma once

#include "cpu/column_totals.h"
#include "cpu/normalizer.h"

namespace impls::cpu {

// The backward pass of a norm, a run of rows at a time. dgamma and dbeta are summed in `parts`.
class NormGradient {
 public:
  // `dy_type` is that of the rows given to add().
  NormGradient(const Call& call, int workers, int64_t parts, Type dy_type);

  void start(int64_t sample = 0);
  // Rows `first` to `first + dy.rows`. Only one thread at a time may add to a part.
  void add(int worker, int64_t part, int64_t first, const View& dy);
  void finish(int64_t sample = 0);

 private:
  [[nodiscard]] Output dx_at(int64_t index) const;
  // Two rows are under way at a time, so each worker has two slots for what is converted.
  [[nodiscard]] GradientRow read(int slot, int64_t index, const void* dy) const;
  // What is left to do once its dx has been computed.
  void complete(const GradientRow& row, int64_t index) const;

  Normalizer normalizer_;
  View mean_;
  View rstd_;
  View dresidual_out_;
  View dresidual_;
  View dgamma_;
  View dbeta_;
  Destination dx_;
  Type dy_type_;
  bool mixed_;           // then all goes through f32
  int64_t dbeta_start_;  // among the columns
  ColumnTotals totals_;
  Scratch floats_;  // for each slot: x, dy, and dresidual_out, which becomes dx
};

}  // namespace impls::cpu
