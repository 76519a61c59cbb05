#include "reference/operators/norm/operands.h"

#include "reference/operators/by_hand/bounded.h"
#include "reference/operators/norm/description.h"

namespace normcheck {

std::string_view normalized_tensor(const Problem& problem) {
  return problem.flag("residual") && problem.has("recompute") && !problem.flag("recompute") ? "residual_out" : "x";
}

NormOperands::NormOperands(const Problem& problem, const Contract& contract, Inputs& inputs)
    : problem(problem),
      contract(contract),
      inputs(inputs),
      centred(is_centred(problem)),
      eps(problem.number("eps")),
      gain(Array::Ones(problem.cols())),
      gain_error(Array::Zero(problem.cols())),
      beta(Array::Zero(problem.cols())),
      x_is_coded(problem.has("x_zero")),
      source_(normalized_tensor(problem)),
      adds_residual_(problem.flag("residual") && source_ == "x"),
      casts_(problem.sets("cast")),
      sum_grid_((contract.residual_rounded.value_or(false) ? problem.type("residual_type") : format("f32")).grid()) {
  if (problem.flag("gamma")) gain = read("gamma", 0);
  if (inputs.has("beta")) beta = read("beta", 0);
  if (problem.flag("zero_centered")) {
    gain_error = u * (gain.abs() + (1 + gain).abs());  // the sum itself, or the product in xhat gamma + xhat
    gain += 1;
    const Format& gamma_type = problem.type(casts_ ? "cast" : "weight_type");
    if (contract.gamma_rounded.value_or(false)) gain = rounded(gamma_type.grid(), gain);
  }
  if (x_is_coded) {
    x_scale = inputs.read("x_scale", 0)[0];
    x_zero = problem.number("x_zero");
  }
  for (const Format& type : formats()) {
    const auto is = [&](const char* option) { return &problem.type(option) == &type; };
    if (type.bytes == 2 && (is("cast") || is("weight_type") || is("y_type"))) narrow_grids.push_back(type.grid());
  }
  const Format& sum_type = problem.type("residual_type");
  if (adds_residual_ && problem.flag("recompute") && sum_type.bytes == 2 && !contract.residual_rounded.value_or(false))
    saved_sum = sum_type.grid();
  if (contract.gradient_rounded) gradient_grids = narrow_grids;
}

Array NormOperands::read(std::string_view tensor, int64_t row) const {
  Array stored(problem.cols());
  inputs.read_into(tensor, row, {stored.data(), stored.data() + stored.size()});
  return casts_ ? rounded(problem.type("cast").grid(), std::move(stored)) : std::move(stored);
}

Array NormOperands::sum(int64_t row) const { return read("x", row) + read("residual", row); }

Array NormOperands::x(int64_t row) const {
  if (x_is_coded) return evaluated((read("x", row) - x_zero) * x_scale);
  return adds_residual_ ? rounded(sum_grid_, sum(row)) : read(source_, row);
}

}  // namespace normcheck
