#include "reference/operator/tensor.h"

namespace normcheck {

Fill fill_constant(double value) {
  return [=](Draw&, std::span<double> row) { std::fill(row.begin(), row.end(), value); };
}

Fill fill_normal(double mean, double spread) {
  return [=](Draw& draw, std::span<double> row) {
    draw.normal(row);
    for (double& value : row) value = mean + spread * value;
  };
}

Fill fill_uniform(double low, double high) {
  return [=](Draw& draw, std::span<double> row) {
    draw.uniform(row);
    for (double& value : row) value = low + (high - low) * value;
  };
}

Tensor Tensor::matrix(std::string name, const Format& format, const Problem& problem) {
  return {std::move(name), &format, Extent::matrix, problem.rows(), problem.cols(), 2};
}

Tensor Tensor::per_row(std::string name, const Format& format, const Problem& problem, int64_t cols) {
  return {std::move(name), &format, Extent::per_row, problem.rows(), std::max<int64_t>(cols, 1), cols == 0 ? 1 : 2};
}

Tensor Tensor::shared(std::string name, const Format& format, int64_t cols, int64_t rows) {
  const int rank = (rows == 0 ? 0 : 1) + (cols == 0 ? 0 : 1);
  return {std::move(name), &format, Extent::shared, std::max<int64_t>(rows, 1), std::max<int64_t>(cols, 1), rank};
}

Shape Tensor::shape() const { return rank == 2 ? Shape{rows, cols} : Shape(rank, rows * cols); }

Tensor Tensor::input(Fill fill) const {
  Tensor tensor = *this;
  tensor.fill = std::move(fill);
  return tensor;
}

Tensor Tensor::output(std::optional<Coding> coding) const {
  Tensor tensor = *this;
  tensor.is_output = true;
  tensor.coding = std::move(coding);
  return tensor;
}

Tensor Tensor::in_place_of(std::string input) const {
  Tensor tensor = *this;
  tensor.over = std::move(input);
  return tensor;
}

Tensor Tensor::optional_output(std::string feature) const {
  Tensor tensor = output();
  tensor.feature = std::move(feature);
  return tensor;
}

}  // namespace normcheck
