// Evaluates a formula on given numbers.
#pragma once

#include <random>

#include "reference/operators/formula/formulas.h"

namespace normcheck::formula::testing {

using Numbers = std::map<std::string, std::vector<double>, std::less<>>;

struct Evaluated {
  Numbers values;
  Numbers errors;
};

class GivenInputs : public Inputs {
 public:
  GivenInputs(Tensors tensors, const Numbers& numbers) : tensors_(std::move(tensors)), numbers_(numbers) {}

  [[nodiscard]] bool has(std::string_view tensor) const override { return numbers_.contains(tensor); }

  std::span<const double> read(std::string_view tensor, int64_t row) override {
    const int64_t cols = std::ranges::find(tensors_, tensor, &Tensor::name)->cols;
    return std::span(numbers_.find(tensor)->second).subspan(row * cols, cols);
  }

 private:
  Tensors tensors_;
  const Numbers& numbers_;
};

inline const Operator& formula_of(const std::string& lines, const std::string& inputs) {
  return add_formula("formula = '''\n" + lines + "'''\n[inputs]\n" + inputs, "test.toml");
}

inline Evaluated evaluate(const Problem& problem, const Numbers& given, const std::string& contract = "",
                          bool is_exact = false) {
  GivenInputs inputs(problem.op().tensors(problem), given);
  const auto reference = reference_for(problem, Contract::parse(contract), inputs, {is_exact});
  Evaluated all;
  const Sink sink = [&](std::string_view output, const Expected& expected) {
    std::ranges::copy(expected.value, std::back_inserter(all.values[std::string(output)]));
    std::ranges::copy(expected.error, std::back_inserter(all.errors[std::string(output)]));
  };
  for (int64_t row = 0; row < problem.rows(); ++row) reference->row(row, sink);
  reference->finish(sink);
  return all;
}

// Normal numbers that f32 holds.
inline Numbers random_inputs(const Problem& problem, std::mt19937& random, double mean = 0) {
  Numbers numbers;
  for (const Tensor& tensor : problem.op().tensors(problem)) {
    for (int64_t i = 0; i < tensor.rows * tensor.cols && !tensor.is_output; ++i)
      numbers[tensor.name].push_back(tensor.format->grid().round(std::normal_distribution(mean)(random)));
  }
  return numbers;
}

}  // namespace normcheck::formula::testing
