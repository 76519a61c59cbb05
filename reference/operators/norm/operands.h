#pragma once

#include <vector>

#include "reference/description/contract.h"
#include "reference/description/tensor.h"
#include "reference/exact/row.h"

namespace normcheck {

// What a norm's arithmetic starts from, once the roundings that define the problem are made.
struct NormOperands {
  NormOperands(const Problem& problem, const Contract& contract, Inputs& inputs);

  // x after a low-precision cast, with its residual added, or as the values of its codes.
  [[nodiscard]] Array x(int64_t row) const;
  // x + residual, not yet rounded.
  [[nodiscard]] Array sum(int64_t row) const;

  const Problem& problem;
  Contract contract;
  Inputs& inputs;
  bool centred;
  double eps;
  Array gain;
  Array gain_error;  // of forming 1 + gamma in f32
  Array beta;
  std::vector<Grid> narrow_grids;    // the 16-bit types at hand, in which a kernel might store an intermediate
  std::vector<Grid> gradient_grids;  // the same, if the contract has gradient_rounded
  std::optional<Grid> saved_sum;     // where a backward pass may read the stored sum beside the f32 sum's statistics
  double x_scale = 1;                // where x is codes
  double x_zero = 0;
  bool x_is_coded;

 private:
  [[nodiscard]] Array read(std::string_view tensor, int64_t row) const;

  std::string_view source_;
  bool adds_residual_;
  bool casts_;
  Grid sum_grid_;
};

// The tensor that is normalized: a backward pass with saved statistics gets the sum that the forward pass stored.
std::string_view normalized_tensor(const Problem& problem);

}  // namespace normcheck
