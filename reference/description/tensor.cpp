#include "reference/description/tensor.h"

#include <array>
#include <numeric>

#include "reference/description/operator.h"
#include "support/input_error.h"

namespace normcheck {

std::span<const std::byte> Inputs::read_elements(std::string_view tensor, int64_t cols, int64_t first,
                                                 std::span<double> values) {
  if (first < cols) cols = std::ssize(read(tensor, 0));  // what belongs to all rows may be stored in several
  for (int64_t count = 0; !values.empty(); values = values.subspan(count), first += count) {
    count = std::min(cols - first % cols, std::ssize(values));
    std::ranges::copy(read(tensor, first / cols).subspan(first % cols, count), values.begin());
  }
  return {};
}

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

Fill fill_gradient(const Problem& problem, const Format& type, Fill correlated) {
  const std::string_view kind = problem.text("dy");
  if (kind == "correlated") return correlated;
  if (kind == "constant") return fill_constant(1);
  // Beyond the range of f16 where the type is, and else near its ends.
  const bool is_wide = type.highest > 0x1p100;
  if (kind == "tiny") return fill_normal(0, is_wide ? 0x1p-32 : 0x1p-13);
  if (kind == "huge") return fill_normal(0, is_wide ? 0x1p32 : 0x1p8);
  if (kind == "normal") return fill_normal(0, 1);
  return [odd = kind == "nan" ? kNaN : kInfinity](Draw& draw, std::span<double> row) {
    std::array<double, 2> chances{};
    draw.uniform(chances);
    draw.normal(row);
    if (chances[0] < 0.5) row[static_cast<size_t>(chances[1] * static_cast<double>(row.size()))] = odd;
  };
}

Grid Coding::grid(const Format& format) const {
  const Grid whole = format.grid();
  return {whole.epsilon, whole.least, std::max(whole.lowest - zero, lowest), std::min(whole.highest - zero, highest),
          saturates};
}

Tensor Tensor::matrix(std::string name, const Format& format, const Problem& problem, int64_t cols) {
  const int64_t width = cols == 0 ? problem.cols() : cols;
  Tensor tensor = per_row(std::move(name), format, problem, (width + format.packing - 1) / format.packing);
  tensor.extent = Extent::matrix;
  tensor.unused = tensor.cols * format.packing - width;
  if (cols == 0 && format.packing == 1) tensor.shape = problem.shape();
  return tensor;
}

Tensor Tensor::per_row(std::string name, const Format& format, const Problem& problem, int64_t cols) {
  Shape shape = problem.shape();
  shape.resize(problem.row_rank());
  if (cols != 0) shape.push_back(cols);
  return {std::move(name),   &format, Extent::per_row,   problem.rows(), std::max<int64_t>(cols, 1),
          cols == 0 ? 1 : 2, shape,   problem.row_rank()};
}

Tensor Tensor::per_column(std::string name, const Format& format, const Problem& problem) {
  Tensor tensor = shared(std::move(name), format, problem.cols());
  tensor.shape.assign(problem.shape().begin() + static_cast<ptrdiff_t>(problem.row_rank()), problem.shape().end());
  return tensor;
}

Tensor Tensor::shared(std::string name, const Format& format, int64_t cols, int64_t rows) {
  const int rank = (rows == 0 ? 0 : 1) + (cols == 0 ? 0 : 1);
  Tensor tensor{std::move(name), &format, Extent::shared, std::max<int64_t>(rows, 1), std::max<int64_t>(cols, 1), rank};
  tensor.shape = tensor.flat_shape();
  return tensor;
}

Tensor Tensor::of_shape(std::string name, const Format& format, const Problem& problem, Shape shape, bool has_rows) {
  const auto rest = shape.begin() + static_cast<ptrdiff_t>(has_rows ? problem.row_rank() : 0);
  const int64_t cols = std::reduce(rest, shape.end(), int64_t{1}, std::multiplies());
  Tensor tensor = !has_rows   ? shared(std::move(name), format, shape.empty() ? 0 : cols)
                  : cols == 1 ? per_row(std::move(name), format, problem)
                              : matrix(std::move(name), format, problem, cols);
  tensor.shape = std::move(shape);
  return tensor;
}

Shape Tensor::flat_shape() const { return rank == 2 ? Shape{rows, cols} : Shape(rank, rows * cols); }

Shape Tensor::strides(int64_t pitch) const {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0; stride *= shape[i]) strides[i] = stride = i + 1 == row_rank ? pitch : stride;
  return strides;
}

Tensor Tensor::input(Fill fill) const { return changed(*this, &Tensor::fill, std::move(fill)); }
Tensor Tensor::main() const { return changed(*this, &Tensor::is_main, true); }
Tensor Tensor::saved() const { return changed(*this, &Tensor::is_saved, true); }

void Tensor::lay_out_as(const Tensor& other) {
  std::tie(extent, rows, cols, rank, shape) = std::tie(other.extent, other.rows, other.cols, other.rank, other.shape);
}

Tensor Tensor::output(std::optional<Coding> coding) const {
  return changed(changed(*this, &Tensor::is_output, true), &Tensor::coding, std::move(coding));
}

Tensor Tensor::optional_output(std::string feature) const {
  return changed(output(), &Tensor::feature, std::move(feature));
}

}  // namespace normcheck
