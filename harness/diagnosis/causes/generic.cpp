// Faults that any kernel can have, whatever it computes. They are tried after those of a formula's own lines.
#include "harness/diagnosis/causes/likeness.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

// Puts the kernel's own value where `is_excused(row, col, got)` holds.
Mutation excusing(const std::function<bool(const Tensor&, int64_t row, int64_t col, double got)>& is_excused) {
  return {.output = [=](const CallTensors& call, PredictedRow& predicted) {
    const Tensor& tensor = *call.output.tensor;
    for (int64_t first = 0, row = predicted.row; first < std::ssize(predicted.value); first += tensor.width(), ++row) {
      const std::vector<double> got = call.stored(call.output.name, row);
      for (int64_t col = 0; col < tensor.width(); ++col) {
        if (is_excused(tensor, row, col, got[col])) predicted.value[first + col] = got[col];
      }
    }
  }};
}

Mutations losing_a_tail() {
  Mutations mutations;
  for (int64_t block = 2; block <= 256; block *= 2) {
    mutations.push_back(excusing([=](const Tensor& tensor, int64_t row, int64_t col, double) {
      const int64_t length = tensor.shape.empty() ? 1 : tensor.shape.back();
      return length > block && (row * tensor.width() + col) % length >= length / block * block;
    }));
  }
  return mutations;
}

// By least squares, in which each element counts as its bound says.
Mutation off_by_best(const ErrorPattern& pattern, bool is_gain) {
  constexpr size_t kFewest = 8;  // elements; fewer fit by luck, and so tell nothing
  double moved = 0;
  double weight = 0;
  for (size_t i = 0; i < pattern.got.size(); ++i) {
    const double lever = (is_gain ? pattern.exact[i] : 1) / pattern.units[i];
    const double error = (pattern.got[i] - pattern.exact[i]) / pattern.units[i];
    if (!std::isfinite(lever * error)) continue;
    moved += lever * error;
    weight += lever * lever;
  }
  if (pattern.got.size() < kFewest)
    return {
        .output = [](const CallTensors&, PredictedRow& predicted) { std::ranges::fill(predicted.error, kAnything); }};
  if (weight == 0 || moved == -weight) return {};  // that would only say that all are 0
  // The fit is from rounded values, so it may itself be off by some three standard deviations.
  const double doubt = std::min(1 / std::sqrt(weight), std::abs(moved / weight) / 2);
  return {.output = [=, by = moved / weight](const CallTensors&, PredictedRow& predicted) {
    for (size_t i = 0; i < predicted.value.size(); ++i) {
      const double lever = !std::isfinite(predicted.value[i]) ? 0 : is_gain ? predicted.value[i] : 1;
      predicted.value[i] += by * lever;
      predicted.error[i] *= is_gain ? std::max(std::abs(1 + by), 1.0) : 1;
      predicted.allowance[i] += doubt * std::abs(lever);
    }
  }};
}

Mutation with_best_gain(const ErrorPattern& pattern) { return off_by_best(pattern, true); }
Mutation with_best_shift(const ErrorPattern& pattern) { return off_by_best(pattern, false); }

Cause named_by_text(const std::string& text, Mutations mutations) {
  return {.name = text, .text = text, .mutations = std::move(mutations), .is_vague = true};
}

}  // namespace

Causes generic_causes() {
  return {
      named_by_text("the tail of each row, after its last whole block, is left out or mishandled", losing_a_tail()),
      named_by_text("the wrong elements are all 0, as if they were never written",
                    {excusing([](const Tensor&, int64_t, int64_t, double got) { return got == 0; })}),
      named_by_text("every element is off by the same factor", {{.fit = with_best_gain}}),
      named_by_text("every element is off by the same amount", {{.fit = with_best_shift}}),
  };
}

}  // namespace normcheck
