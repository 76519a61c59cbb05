// Faults of a norm's backward pass, and of sums over rows.
#include "harness/explanations/story.h"
#include "reference/norm/description.h"

namespace normcheck {
namespace {

// dx = rstd (g - c1 - xhat c2). This adds `first` times the one term to it, and `second` times the other.
Story with_terms(double first, double second) {
  return with_output({"dx", "dresidual"}, [=](const Scene& scene, Told& told) {
    if (scene.problem.has("features") || scene.xhat.empty()) return;
    const std::vector<double> dy = scene.stored("dy", told.row);
    const std::vector<double> gain = scene.gain();
    const auto n = static_cast<double>(dy.size());
    double c1 = 0;
    double c2 = 0;
    double size = 0;
    for (size_t i = 0; i < dy.size(); ++i) {
      c1 += dy[i] * gain[i] / n;
      c2 += dy[i] * gain[i] * scene.xhat[i] / n;
      size += std::abs(dy[i] * gain[i]) / n;
    }
    for (size_t i = 0; i < dy.size(); ++i) {
      told.value[i] += scene.rstd * (first * c1 + second * c2 * scene.xhat[i]);
      if (first < 0) told.error[i] += scene.rstd * size * (n + 3) * 0x1p-24;  // a sum that the bound does not have
    }
  });
}

Stories dropping_rows() {
  Stories stories;
  for (const auto& count : short_counts()) {
    stories.push_back({.input = [=](const Scene& scene, std::string_view name, int64_t row, std::span<double> values) {
      if (name == "dy" && row >= count(scene.problem.rows())) std::fill(values.begin(), values.end(), 0);
    }});
  }
  return stories;
}

bool with_x_for_xhat(const Scene& /*scene*/, Step step, int64_t /*row*/, std::span<double> values,
                     std::span<const double> x) {
  if (step == Step::xhat) std::copy(x.begin(), x.end(), values.begin());
  return false;
}

// Each addition may lose half a step of a sum that is at most that of the magnitudes. The result lies on the grid.
Story summing_rows_in(const Grid& grid) {
  const auto sizes = std::make_shared<std::vector<double>>();
  Story story = with_output({"dgamma", "dbeta"}, [=](const Scene& scene, Told& told) {
    const std::vector<double> got = scene.stored(scene.output.name);
    const double share = std::min(static_cast<double>(scene.problem.rows()) * grid.epsilon, 1.0);
    for (size_t i = 0; i < std::min(got.size(), sizes->size()); ++i) {
      if (grid.round(got[i]) == got[i]) told.error[i] += share * (*sizes)[i];
    }
  });
  story.step = [=](const Scene& scene, Step step, int64_t row, std::span<double> xhat, std::span<const double>) {
    if (step != Step::xhat || scene.problem.has("features")) return false;
    if (row == 0) sizes->assign(xhat.size(), 0);
    const std::vector<double> dy = scene.stored("dy", row);
    for (size_t i = 0; i < dy.size(); ++i)
      (*sizes)[i] += std::abs(dy[i] * (scene.output.name == "dgamma" ? xhat[i] : 1));
    return false;
  };
  return story;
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
                  {with_terms(1, 0), with_terms(-1, 0)}},
                 {"variance_term", "dx lacks the term xhat avg(dy gamma xhat)", {with_terms(0, 1), with_terms(1, 1)}},
                 {"narrow_gradient",
                  "dy gamma, or the terms of dgamma, are stored in 16 bits on the way",
                  {{.contract = "gradient_rounded=true"}},
                  true},
             }) +
         applying_if(
             sums_rows,
             {
                 {"dropped_rows", "the last rows are left out of the sum over rows", dropping_rows()},
                 {"x_for_xhat", "dgamma sums dy x, not dy xhat", {{.step = with_x_for_xhat}}},
                 {"narrow_column_sums", "the sum over rows is kept in 16 bits", in_16_bits(summing_rows_in), true},
             });
}

}  // namespace normcheck
