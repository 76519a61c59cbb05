// Faults of a norm's backward pass, and of sums over rows.
#include "harness/diagnosis/explanations/hypothesis.h"
#include "reference/operators/norm/description.h"

namespace normcheck {

void add_terms_of_dx(const CallTensors& call, PredictedRow& predicted, double first, double second) {
  if (call.problem.has("features") || call.xhat.empty()) return;
  const std::vector<double> dy = call.stored("dy", predicted.row);
  const std::vector<double> gain = call.gain();
  const auto n = static_cast<double>(dy.size());
  double c1 = 0;
  double c2 = 0;
  double size = 0;
  for (size_t i = 0; i < dy.size(); ++i) {
    c1 += dy[i] * gain[i] / n;
    c2 += dy[i] * gain[i] * call.xhat[i] / n;
    size += std::abs(dy[i] * gain[i]) / n;
  }
  for (size_t i = 0; i < dy.size(); ++i) {
    predicted.value[i] += call.rstd * (first * c1 + second * c2 * call.xhat[i]);
    if (first < 0) predicted.error[i] += call.rstd * size * (n + 3) * 0x1p-24;  // a sum that the bound does not have
  }
}

namespace {

Hypothesis with_terms(double first, double second, std::optional<bool> if_centred = {}) {
  return with_output({"dx", "dresidual"}, [=](const CallTensors& call, PredictedRow& predicted) {
    if (if_centred != !is_centred(call.problem)) add_terms_of_dx(call, predicted, first, second);
  });
}

Hypotheses dropping_rows() {
  Hypotheses hypotheses;
  for (const auto& count : short_counts()) {
    hypotheses.push_back(
        {.input = [=](const CallTensors& call, std::string_view name, int64_t row, std::span<double> values) {
          if (name == "dy" && row >= count(call.problem.rows())) std::fill(values.begin(), values.end(), 0);
        }});
  }
  return hypotheses;
}

// Each block of rows writes its sum over that of the one before.
Hypotheses keeping_last_block() {
  Hypotheses hypotheses;
  for (int64_t block = 1; block <= 1024; block *= 2) {
    hypotheses.push_back(
        {.input = [=](const CallTensors& call, std::string_view name, int64_t row, std::span<double> values) {
          if (name == "dy" && row / block != (call.problem.rows() - 1) / block) std::ranges::fill(values, 0);
        }});
  }
  return hypotheses;
}

bool with_x_for_xhat(const CallTensors& /*scene*/, Step step, int64_t /*row*/, std::span<double> values,
                     std::span<const double> x) {
  if (step == Step::xhat) std::copy(x.begin(), x.end(), values.begin());
  return false;
}

// Each addition may lose half a step of a sum that is at most that of the magnitudes. The result lies on the grid.
Hypothesis summing_rows_in(const Grid& grid) {
  const auto sizes = std::make_shared<std::vector<double>>();
  Hypothesis hypothesis = with_output({"dgamma", "dbeta"}, [=](const CallTensors& call, PredictedRow& predicted) {
    const std::vector<double> got = call.stored(call.output.name);
    const double share = std::min(static_cast<double>(call.problem.rows()) * grid.epsilon, 1.0);
    for (size_t i = 0; i < std::min(got.size(), sizes->size()); ++i) {
      if (grid.round(got[i]) == got[i]) predicted.error[i] += share * (*sizes)[i];
    }
  });
  hypothesis.step = [=](const CallTensors& call, Step step, int64_t row, std::span<double> xhat,
                        std::span<const double>) {
    if (step != Step::xhat || call.problem.has("features")) return false;
    if (row == 0) sizes->assign(xhat.size(), 0);
    const std::vector<double> dy = call.stored("dy", row);
    for (size_t i = 0; i < dy.size(); ++i)
      (*sizes)[i] += std::abs(dy[i] * (call.output.name == "dgamma" ? xhat[i] : 1));
    return false;
  };
  return hypothesis;
}

bool sums_rows(const Problem& /*problem*/, std::string_view output) {
  return output == "dgamma" || output == "dbeta" || output == "dweight" || output == "dbias";
}

}  // namespace

Explanations gradient_explanations() {
  return applying_if(
             [](const Problem& problem, std::string_view output) {
               return problem.has("eps") && output.starts_with('d');
             },
             {
                 {"mean_term",
                  "dx lacks the term avg(dy gamma), or has it in RMSNorm",
                  {with_terms(1, 0, true), with_terms(-1, 0, false)}},
                 {"mean_term_twice", "the term avg(dy gamma) is taken off dx twice", {with_terms(-1, 0, true)}},
                 {"mean_term_added", "the term avg(dy gamma) is added to dx, not taken off", {with_terms(2, 0, true)}},
                 {"variance_term",
                  "dx lacks the term xhat avg(dy gamma xhat)",
                  {with_terms(0, 1), with_terms(1, 1, true)}},
                 {"variance_term_twice", "the term xhat avg(dy gamma xhat) is taken off dx twice", {with_terms(0, -1)}},
                 {"variance_term_added",
                  "the term xhat avg(dy gamma xhat) is added to dx, not taken off",
                  {with_terms(0, 2)}},
                 {"narrow_gradient",
                  "dy gamma, or the terms of dgamma, are stored in 16 bits on the way",
                  {with_habit("llama"), with_habit("gradient_rounded=true")},
                  true},
             }) +
         applying_if(
             sums_rows,
             {
                 {"dropped_rows", "the last rows are left out of the sum over rows", dropping_rows()},
                 {"partial_sums_overwritten", "only the last block of rows counts: partial sums overwrite each other",
                  keeping_last_block()},
                 {"x_for_xhat", "dgamma sums dy x, not dy xhat", {{.step = with_x_for_xhat}}},
                 {"narrow_column_sums",
                  "the sum over rows is kept in 16 bits",
                  in_16_bits(summing_rows_in),
                  true,
                  {},
                  Proof::narrow_sum},
             });
}

}  // namespace normcheck
