// Inputs and options that are lost, misread or misplaced.
#include "harness/diagnosis/causes/table.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

Mutation with_constant(std::string_view tensor, double value) {
  return with_input(tensor, [=](double) { return value; });
}

// Reads each matrix from where place(stored, row) says that a row starts, in elements.
Mutation misplacing_rows(int64_t (*place)(const Stored&, int64_t)) {
  const auto read = [=](const CallTensors& call, std::string_view name, int64_t row, std::span<double> values) {
    const Stored& stored = *find_named(call.tensors, name);
    const int64_t start = place(stored, row);
    // Of rows that lie far apart, only the first 32 KiB after each can be read.
    const bool is_mapped = stored.stride < 1 << 17 || start % stored.stride + stored.tensor->cols < 1 << 12;
    if (is_mapped) stored.tensor->format->load(stored.data + start * stored.tensor->format->bytes, values);
  };
  const auto has_strides = [](const Problem& problem, std::string_view) { return problem.sets("pad"); };
  return {.input = read, .conditions = {has_strides}};
}

Mutations reading_first_row_of(std::initializer_list<std::string_view> tensors) {
  Mutations mutations;
  for (const std::string_view tensor : tensors) {
    mutations.push_back({.input =
                             [=](const CallTensors& call, std::string_view name, int64_t, std::span<double> values) {
                               if (name == tensor) std::ranges::copy(call.stored(name, 0), values.begin());
                             },
                         .conditions = {has_tensor(tensor)}});
  }
  return mutations;
}

Mutation without_gamma() {
  return {.input =
              [](const CallTensors& call, std::string_view name, int64_t, std::span<double> values) {
                if (name == "gamma")
                  std::fill(values.begin(), values.end(), call.problem.flag("zero_centered") ? 0 : 1);
              },
          .conditions = {has_tensor("gamma")}};
}

Mutation with_beta_scaled() {
  return {.input =
              [](const CallTensors& call, std::string_view name, int64_t, std::span<double> values) {
                if (name != "beta") return;
                const std::vector<double> gain = call.gain();
                for (size_t i = 0; i < values.size() && gain.size() == values.size(); ++i) values[i] *= gain[i];
              },
          .conditions = {has_tensor("beta"), has_tensor("gamma")}};
}

Mutations with_narrow_inputs() {
  Mutations mutations;
  for (const std::string_view tensor : {"x", "logits", "gamma", "dy"}) {
    mutations = mutations + in_16_bits([=](const Format& type) {
                  return with_input(tensor, [grid = type.grid()](double value) { return grid.round(value); });
                });
  }
  return mutations;
}

// Each tensor of an f32 residual stream may be the one that passes through the dtype.
Mutations narrowing_residual() {
  const auto reading = [](std::string_view tensor, bool with_x) -> Mutation {
    return {.input = [=](const CallTensors& call, std::string_view name, int64_t row, std::span<double> values) {
      if (name != tensor && (!with_x || name != "residual_out")) return;
      const Grid grid = call.problem.dtype().grid();
      std::vector<double> x = with_x ? call.stored("x", row) : std::vector<double>();
      x.resize(values.size());
      for (size_t i = 0; i < values.size(); ++i)
        values[i] = std::isfinite(x[i]) ? grid.round(static_cast<float>(values[i] + x[i])) - x[i] : values[i];
    }};
  };
  const Mutation storing = with_output({"dresidual"}, [](const CallTensors& call, PredictedRow& predicted) {
    const Grid grid = call.problem.dtype().grid();
    const std::vector<double> got = call.stored("dresidual", predicted.row);
    for (size_t i = 0; i < got.size(); ++i) {
      if (grid.round(got[i]) == got[i]) predicted.allowance[i] += grid.ulp(got[i]) / 2;
    }
  });
  return only_if(
      [](const Problem& problem, auto) { return problem.sets("residual_type"); },
      Mutations{reading("residual", true), reading("residual", false), reading("dresidual_out", false), storing});
}

}  // namespace

Causes input_causes() {
  return {
      {"stride_ignored",
       "rows are read as if they were dense: the stride is ignored",
       {misplacing_rows([](const Stored& stored, int64_t row) { return row * stored.tensor->cols; })}},
      {"unsigned_index_wraps",
       "a row's offset is taken in 32 bits, and wraps",
       {misplacing_rows([](const Stored& stored, int64_t row) { return row * stored.stride & 0xFFFF'FFFF; }),
        misplacing_rows([](const Stored& stored, int64_t row) {
          return row * stored.stride % ((int64_t{1} << 32) / stored.tensor->format->bytes);
        })}},
      {"zero_centered_lost",
       "gamma is taken as it is, though it is zero-centred",
       {with_option("zero_centered", "false")}},
      {"always_zero_centered",
       "1 is added to gamma, though it is not zero-centred",
       {with_option("zero_centered", "true")}},
      {"eps_dropped", "eps is left out", {with_option("eps", "0")}},
      {"eps_ignored",
       "eps is a constant of its own, not the one given",
       {with_option("eps", "1e-5"), with_option("eps", "1e-6"), with_option("eps", "1e-8"), with_option("eps", "1e-12"),
        with_option("eps", "1e-3"), with_option("eps", "1.1920928955078125e-7")},
       false,
       {.option = "eps"}},
      {"cast_skipped",
       "the cast to a lower precision is left out",
       {with_option("cast", "same"), with_option("via", "same")}},
      {"gamma_ignored", "gamma is not applied", {without_gamma()}},
      {"beta_ignored", "beta, or the bias, is not added", {with_constant("beta", 0), with_constant("bias", 0)}},
      {"beta_before_gamma", "beta is added before the product with gamma", {with_beta_scaled()}},
      {"residual_ignored",
       "the residual, or its gradient, is not added",
       {with_constant("residual", 0), with_constant("dresidual_out", 0)}},
      {"narrow_residual", "the f32 residual, its sum with x, or its gradient is rounded to 16 bits",
       narrowing_residual()},
      {"dloss_ignored", "the gradient of the loss is taken as 1", {with_constant("dloss", 1)}},
      {"first_gradient_for_all", "the incoming gradient of the first row is used for every row",
       reading_first_row_of({"dloss", "dy"})},
      {"weights_ignored", "the weights of the classes are not applied",
       only_if(has_tensor("target"), Mutations{with_constant("weight", 1)})},
      {"wrong_reduction",
       "the losses are summed where their mean is due, or the other way round",
       {with_option("reduction", "sum"), with_option("reduction", "mean")}},
      {"narrow_input", "an input is rounded to 16 bits before it is used", with_narrow_inputs()},
  };
}

}  // namespace normcheck
