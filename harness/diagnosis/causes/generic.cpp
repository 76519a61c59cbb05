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

// By least squares, in which each element counts as its bound says. 0 where that would only say that all are 0.
double least_squares(const ErrorPattern& pattern, bool is_gain) {
  constexpr size_t kFewest = 8;  // elements; fewer fit by luck
  double moved = 0;
  double weight = 0;
  for (size_t i = 0; i < pattern.got.size() && pattern.got.size() >= kFewest; ++i) {
    const double lever = (is_gain ? pattern.exact[i] : 1) / pattern.units[i];
    const double error = (pattern.got[i] - pattern.exact[i]) / pattern.units[i];
    if (!std::isfinite(lever * error)) continue;
    moved += lever * error;
    weight += lever * lever;
  }
  return weight > 0 && moved != -weight ? moved / weight : 0;
}

Mutation off_by(double gain, double shift) {
  return {.output = [=](const CallTensors& call, PredictedRow& predicted) {
    // The fit is from rounded values, so it is itself a little off.
    const double doubt = call.output.tensor->format->grid().epsilon / 8;
    for (size_t i = 0; i < predicted.value.size(); ++i) {
      const double change = std::isfinite(predicted.value[i]) ? gain * predicted.value[i] + shift : 0;
      predicted.value[i] += change;
      predicted.error[i] *= std::max(std::abs(1 + gain), 1.0);
      predicted.allowance[i] += std::abs(change) * doubt;
    }
  }};
}

Mutation with_best_gain(const ErrorPattern& pattern) { return off_by(least_squares(pattern, true), 0); }
Mutation with_best_shift(const ErrorPattern& pattern) { return off_by(0, least_squares(pattern, false)); }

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
