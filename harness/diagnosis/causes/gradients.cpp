// Faults of a norm's backward pass, and of sums over rows.
#include "harness/diagnosis/causes/table.h"

namespace normcheck {
namespace {

// dx = rstd (g - c1 - xhat c2), where c1 comes through the mean and c2 through the variance.
Rule with_term_times(const char* pattern, int factor) {
  return {pattern, factor == 0 ? "detach(it)" : fmt::format("detach(it) + {} * (it - detach(it))", factor)};
}

// The rows for which `is_lost(row, rows)` holds have no gradient, or count as ignored.
Mutation losing_rows(const std::function<bool(int64_t row, int64_t rows)>& is_lost) {
  return {.input = [=](const CallTensors& call, std::string_view name, int64_t row, std::span<double> values) {
    if (!is_lost(row, call.problem.rows())) return;
    if (name == "dy") std::ranges::fill(values, 0);
    if (name == "target" && call.problem.has("ignore_index")) values[0] = call.problem.number("ignore_index");
  }};
}

Mutations dropping_rows() {
  Mutations mutations;
  for (const ShortCount& count : short_counts())
    mutations =
        mutations + only_if(count.loses_some_of(&Problem::rows),
                            Mutations{losing_rows([=](int64_t row, int64_t rows) { return row >= count.of(rows); })});
  return mutations;
}

// Each block of rows writes its sum over that of the one before.
Mutations keeping_last_block() {
  Mutations mutations;
  for (int64_t block = 1; block <= 1024; block *= 2)
    mutations.push_back(losing_rows([=](int64_t row, int64_t rows) { return row / block != (rows - 1) / block; }));
  return only_if(is_backward, mutations);
}

bool sums_rows(const Problem& problem, std::string_view output) {
  const Tensors tensors = problem.op().tensors(problem);
  const Tensor* tensor = find_named(tensors, output);
  return tensor != nullptr && tensor->extent == Tensor::Extent::shared && problem.op().row_dimensions > 0;
}

// The result lies on the type's grid, unless it was divided afterwards.
Mutation summing_rows_in(const Format& type) {
  const auto require_grid = [grid = type.grid()](const CallTensors& call, PredictedRow& predicted) {
    const std::vector<double> got = call.stored(call.output.name);
    const bool is_mean = call.problem.has("reduction") && call.problem.text("reduction") == "mean";
    for (size_t i = 0; i < got.size(); ++i) {
      if (!is_mean && std::isfinite(got[i]) && grid.round(got[i]) != got[i]) predicted.error[i] = 0;
      if (std::isfinite(got[i]) && grid.round(got[i]) == got[i])
        predicted.allowance[i] += grid.ulp(got[i]) / 2;  // of one row
      if (std::isinf(got[i]) && std::abs(predicted.value[i]) + predicted.error[i] > grid.highest)
        predicted.value[i] = got[i];
    }
  };
  return {.lines = formula::Mutation{.kind = formula::Mutation::Kind::narrow_columns, .order = {&type, 0}},
          .output = require_grid,
          .may_leave_no_bound = true,
          .conditions = {sums_rows}};
}

bool loses_rows(const Problem& problem, std::string_view output) {
  return output == "loss" || (problem.has("dy") && sums_rows(problem, output));
}

bool is_of_norm_gradient(const Problem& problem, std::string_view output) {
  return is_backward(problem, output) && problem.op().has_form(problem, kRadicand);
}

}  // namespace

Causes gradient_causes() {
  const auto times = [](const char* pattern, int factor) { return with_rules({with_term_times(pattern, factor)}); };
  return only_if(
             is_of_norm_gradient,
             Causes{
                 {"mean_term",
                  "dx lacks the term avg(dy gamma), or has it in RMSNorm",
                  {times(kCentre, 0),
                   with_rules({{"mean(at(h) * h) + eps", "m = mean(h, axis) \n y = h - (m - detach(m))"}})}},
                 {"mean_term_twice", "the term avg(dy gamma) is taken off dx twice", {times(kCentre, 2)}},
                 {"mean_term_added", "the term avg(dy gamma) is added to dx, not taken off", {times(kCentre, -1)}},
                 {"variance_term",
                  "dx lacks the term xhat avg(dy gamma xhat)",
                  {times(kRadicand, 0), with_rules({with_term_times(kRadicand, 0), with_term_times(kCentre, 0)})}},
                 {"variance_term_twice",
                  "the term xhat avg(dy gamma xhat) is taken off dx twice",
                  {times(kRadicand, 2)}},
                 {"variance_term_added",
                  "the term xhat avg(dy gamma xhat) is added to dx, not taken off",
                  {times(kRadicand, -1)}},
                 {"narrow_gradient",
                  "dy gamma, or the terms of dgamma, are stored in 16 bits on the way",
                  {with_habit("gradient_rounded", "llama"), with_habit("gradient_rounded", "gradient_rounded=true")},
                  true},
             }) +
         only_if(loses_rows,
                 Causes{
                     {"dropped_rows", "the last rows are left out of the sum over rows", dropping_rows()},
                     {"partial_sums_overwritten",
                      "only the last block of rows counts: partial sums overwrite each other", keeping_last_block()},
                     {"x_for_xhat",
                      "dgamma sums dy x, not dy xhat",
                      {with_rules({{"(x - m) * rsqrt(a)", "x"}, {"x * rsqrt(mean(x * x) + eps)", "x"}})}},
                     {"narrow_column_sums",
                      "the sum over rows is kept in 16 bits",
                      in_16_bits(summing_rows_in),
                      true,
                      {},
                      Proof::narrow_columns},
                 });
}

}  // namespace normcheck
