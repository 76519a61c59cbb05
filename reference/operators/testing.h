// For tests: a reference's outputs on inputs that are written out.
#pragma once

#include <map>

#include "reference/description/operator.h"
#include "support/input_error.h"

namespace normcheck {

// Whole tensors by name, row after row.
using Values = std::map<std::string, std::vector<double>, std::less<>>;

class GivenInputs : public Inputs {
 public:
  GivenInputs(const Problem& problem, const Values& values)
      : tensors_(problem.op().tensors(problem)), values_(values) {}

  [[nodiscard]] bool has(std::string_view tensor) const override { return find_named(tensors_, tensor) != nullptr; }

  std::span<const double> read(std::string_view tensor, int64_t row) override {
    const int64_t cols = require_named(tensors_, "tensor", tensor).cols;
    return std::span(values_.at(std::string(tensor))).subspan(row * cols, cols);
  }

 private:
  Tensors tensors_;
  const Values& values_;
};

// `part` picks the values, or a part of their bound.
inline Values evaluate(const Problem& problem, const Values& given, bool is_exact = true, const Contract& contract = {},
                       std::span<const double> Expected::*part = &Expected::value) {
  Values outputs;
  const Sink sink = [&](std::string_view name, const Expected& expected) {
    std::vector<double>& values = outputs[std::string(name)];
    values.insert(values.end(), (expected.*part).begin(), (expected.*part).end());
  };
  GivenInputs inputs(problem, given);
  const auto reference = reference_for(problem, contract, inputs, {is_exact});
  for (int64_t row = 0; row < problem.rows(); ++row) reference->row(row, sink);
  reference->finish(sink);
  return outputs;
}

inline Problem problem(std::string_view op, Shape shape, const Settings& settings = {},
                       std::string_view dtype = "f32") {
  return {find_operator(op), dtype, std::move(shape), settings};
}

}  // namespace normcheck
