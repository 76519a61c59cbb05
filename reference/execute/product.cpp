// Matrix products, panel by panel.
#include "reference/bounds/sums.h"
#include "reference/exact/loops.h"
#include "reference/execute/worker.h"
#include "support/interrupt.h"
#include "support/products/multiply.h"

namespace normcheck::formula {
namespace {

// Numbers that are not negative, in f32 and in units of a power of two. What is tiny or not finite becomes 0, which
// only makes the screen clear less.
struct Squares {
  // `element` takes a row and a place.
  template <class Element>
  NORMCHECK_VECTORIZED void take(int64_t rows, int64_t cols, Element element) {
    int64_t largest = 0;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = row * cols; i < (row + 1) * cols; ++i) {
        const double value = element(row, i);
        largest = std::max(largest, std::bit_cast<int64_t>(value < 0x1p400 ? value : 0.0));
      }
    }
    unit = std::max(binade(std::bit_cast<double>(largest)), 0x1p-400) * 0x1p-50;
    values.resize(std::max<size_t>(values.size(), rows * cols));
    float* __restrict to = values.data();
    const double per_unit = 1 / unit;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = row * cols; i < (row + 1) * cols; ++i) {
        const double value = element(row, i) * per_unit;
        to[i] = static_cast<float>((value > 0x1p-60) & (value < 0x1p52) ? value : 0.0);
      }
    }
  }

  std::vector<float> values;
  double unit = 1;
};

NORMCHECK_VECTORIZED void count_in_columns(const double* b, int64_t terms, int64_t cols, double* __restrict counts) {
  for (int64_t k = 0; k < terms; ++k) {
    for (int64_t j = 0; j < cols; ++j) counts[j] += b[k * cols + j] != 0 ? 1 : 0;
  }
}

// Some rows and columns of one matrix of the result. It gets each panel of the first operand, and then those of the
// second that go with it.
class Panels {
 public:
  Panels(const Task& task, const Block& result)
      : task(task),
        result(result),
        rows(result.box.size[1]),
        cols(result.box.size[2]),
        terms(task.node.operands[0]->shape[2]) {}
  virtual ~Panels() = default;

  void multiply() {
    for (int64_t k = 0; k < terms; k += kPanelTerms) {
      const int64_t count = std::min(kPanelTerms, terms - k);
      a = task.buffers.dense(task.operand(0, result.box.with(2, k, count)));
      take_first();
      for (int64_t col = 0; col < cols; col += kPanelColumns) {
        throw_if_interrupted();
        const Box box =
            result.box.with(1, k, count).with(2, result.box.start[2] + col, std::min(kPanelColumns, cols - col));
        b = task.buffers.dense(task.operand(1, box));
        add_product(a.run[kValue], b.run[kValue], kValue, col);
        take_second(col);
      }
    }
    finish();
  }

 protected:
  virtual void take_first() {}
  virtual void take_second(int64_t /*col*/) {}
  virtual void finish() {}

  template <class Scalar>
  void add_product(const Scalar* left, const Scalar* right, int plane, int64_t col, double scale = 1) {
    multiply_add(Multiplication<Scalar>{left, right, result.run[plane] + col, rows, a.box.size[2], b.box.size[2],
                                        result.strides[1], scale});
  }

  const Task& task;
  const Block result;
  const int64_t rows;
  const int64_t cols;
  const int64_t terms;
  Block a;
  Block b;
};

// One further product, of the squares, gives the variances that the operands bring and that the additions make.
class ScreenedPanels : public Panels {
 public:
  using Panels::Panels;

 private:
  [[nodiscard]] Summing summing_of(double count) const { return summing_products(count, task.site()); }

  void take_first() override {
    const int64_t count = a.box.size[2];
    const auto later = static_cast<double>(terms - a.box.end(2));
    const double* x = a.run[kValue];
    for (int64_t row = 0; row < rows; ++row) {
      row_counts_[row] += moments_of({x + row * count, static_cast<size_t>(count)}).count;
      // The terms that are still to come are not known yet.
      weights_[row] = summing_of(row_counts_[row] + std::min(row_counts_[row], later)).of_squares;
    }
    const double* weights = weights_.data();
    if (a.run.has_errors()) {
      left_.take(rows, count, [=, variances = a.run[kVariance]](int64_t row, int64_t i) {
        return variances[i] + weights[row] * x[i] * x[i];
      });
    } else {
      left_.take(rows, count, [=](int64_t row, int64_t i) { return weights[row] * x[i] * x[i]; });
    }
    has_plain_left_ = false;
  }

  void take_second(int64_t col) override {
    const auto squares_of = [](const double* x) { return [x](int64_t, int64_t i) { return x[i] * x[i]; }; };
    count_in_columns(b.run[kValue], b.box.size[1], b.box.size[2], &column_counts_[col]);
    right_.take(1, b.box.volume(), squares_of(b.run[kValue]));
    add_product(left_.values.data(), right_.values.data(), kVariance, col, left_.unit * right_.unit);
    if (!b.run.has_errors()) return;
    if (!std::exchange(has_plain_left_, true)) plain_left_.take(1, a.box.volume(), squares_of(a.run[kValue]));
    right_.take(1, b.box.volume(), [variances = b.run[kVariance]](int64_t, int64_t i) { return variances[i]; });
    add_product(plain_left_.values.data(), right_.values.data(), kVariance, col, plain_left_.unit * right_.unit);
  }

  void finish() override {
    for (std::vector<double>* counts : {&row_counts_, &column_counts_}) {
      for (double& count : *counts) count = summing_of(count).of_total;
    }
    // A few terms cannot be off by more than their worst cases together.
    const double reach = std::min(kScreenReach, std::sqrt(3 * static_cast<double>(terms)));
    for (int64_t row = 0; row < rows; ++row)
      finish_row(result.run.from(row * result.strides[1]), row_counts_[row], column_counts_.data(), cols, reach);
  }

  NORMCHECK_VECTORIZED static void finish_row(Run run, double of_row, const double* of_columns, int64_t cols,
                                              double reach) {
    const double* sums = run[kValue];
    double* __restrict worsts = run[kWorst];
    double* __restrict variances = run[kVariance];
    for (int64_t i = 0; i < cols; ++i) {
      const double variance = variances[i] + std::min(of_row, of_columns[i]) * sums[i] * sums[i];
      variances[i] = variance < kInfinity ? variance : 0;
      worsts[i] = reach * rough_root(variances[i]);
    }
  }

  std::vector<double> row_counts_ = std::vector<double>(rows);  // of the factors that are not zero
  std::vector<double> column_counts_ = std::vector<double>(cols);
  std::vector<double> weights_ = std::vector<double>(rows);
  Squares left_;
  Squares plain_left_;
  Squares right_;
  bool has_plain_left_ = false;
};

// Carries the operands' errors by further products, and holds their values until each sum can be simulated.
class SimulatedPanels : public Panels {
 public:
  using Panels::Panels;

 private:
  // What is not finite is taken care of by the states.
  template <class Expression>
  static const double* finite(const Expression& values, Array& spare) {
    spare.resize(values.size());
    evaluate_into(values.unaryExpr([](double value) { return is_finite(value) ? value : 0.0; }), spare.data());
    return spare.data();
  }

  static Eigen::Map<const Array> plane_of(const Block& block, int plane) {
    return {block.run[plane], block.box.volume()};
  }

  // A factor that may be anything, or that a NaN has reached, does the same to its whole row or column.
  struct Marks {
    void note(Run factor) {
      open += 0 * *factor[kWorst];
      state += *factor[kState];
    }

    double open = 0;
    double state = 0;
  };

  void take_first() override {
    const int64_t count = a.box.size[2];
    if (held_ + count > capacity_) simulate();
    for (int64_t i = 0; i < rows * count; ++i) {
      rows_of_a_[i / count * capacity_ + held_ + i % count] = a.run[kValue][i];
      if (a.run.has_errors()) row_marks_[i / count].note(a.run.from(i));
    }
    held_ += count;
    stacked_.resize(a.run.samples() * a.box.volume());
    for (int s = 0; s < a.run.samples(); ++s)
      std::copy_n(finite(plane_of(a, kSample + s), left_), a.box.volume(), stacked_.data() + s * a.box.volume());
  }

  void take_second(int64_t col) override {
    const int64_t count = b.box.size[1];
    const int64_t width = b.box.size[2];
    for (int64_t j = 0; j < width; ++j) {
      double* column = &columns_of_b_[(col + j) * capacity_ + held_ - count];
      for (int64_t k = 0; k < count; ++k) column[k] = b.run[kValue][k * width + j];
      for (int64_t k = 0; k < count && b.run.has_errors(); ++k) column_marks_[col + j].note(b.run.from(k * width + j));
    }
    if (a.run.has_errors()) {
      add_product(finite(plane_of(a, kWorst), left_), finite(plane_of(b, kValue).abs(), right_), kWorst, col);
      multiply_add(Multiplication<double>{stacked_.data(), finite(plane_of(b, kValue), right_), &carried_[col],
                                          a.run.samples() * rows, count, width, cols});
    }
    if (!b.run.has_errors()) return;
    const auto with_error = [&](const auto& values, int plane) {
      return a.run.has_errors() ? finite(values + plane_of(a, plane), left_) : finite(values, left_);
    };
    add_product(with_error(plane_of(a, kValue).abs(), kWorst), finite(plane_of(b, kWorst), right_), kWorst, col);
    for (int plane = kSample; plane < b.run.planes; ++plane)
      add_product(with_error(plane_of(a, kValue), plane), finite(plane_of(b, plane), right_), plane, col);
  }

  void simulate() {
    const bool has_start = task.node.operands.size() > 2 && !std::exchange(has_started_, true);
    const Block starts = has_start ? task.buffers.dense(task.operand(2, result.box).values()) : Block();
    Array products(held_);
    for (int64_t i = 0; i < rows * cols; ++i) {
      throw_if_interrupted();
      const Eigen::Map<const Array> row(&rows_of_a_[i / cols * capacity_], held_);
      const Eigen::Map<const Array> column(&columns_of_b_[i % cols * capacity_], held_);
      evaluate_into(row * column, products.data());
      sums_[i].add(normcheck::span_of(products), {}, has_start ? starts.run.data[i] : 0);
      const bool is_finite_sum = is_finite(result.run[kValue][i / cols * result.strides[1] + i % cols]);
      if (!is_finite_sum && (row == 0 || column == 0).any()) sums_[i].note_zero_factor();
    }
    held_ = 0;
  }

  void finish() override {
    simulate();
    for (int64_t i = 0; i < rows * cols; ++i) {
      const Run element = result.run.from(i / cols * result.strides[1] + i % cols);
      for (const Marks& marks : {row_marks_[i / cols], column_marks_[i % cols]}) {
        *element[kWorst] += marks.open;
        *element[kState] += marks.state;
      }
      for (int s = 0; s < element.samples(); ++s) *element[kSample + s] += carried_[s * rows * cols + i];
      sums_[i].finish(element, task.place_of(result.box) + i);
    }
  }

  const Site site_ = task.site();
  const int64_t capacity_ = std::min(terms, kMostTerms);
  int64_t held_ = 0;  // terms
  bool has_started_ = false;
  Array rows_of_a_ = Array(rows * capacity_);
  Array columns_of_b_ = Array(cols * capacity_);
  std::vector<Marks> row_marks_ = std::vector<Marks>(rows);
  std::vector<Marks> column_marks_ = std::vector<Marks>(cols);
  std::vector<SimulatedSum> sums_ = std::vector<SimulatedSum>(rows * cols, SimulatedSum(site_));
  // The samples of the first operand lie one below the other, so that one product carries them all.
  Array stacked_;
  Array carried_ = Array::Zero(kSamples * rows * cols);
  Array left_;
  Array right_;
};

}  // namespace

Block multiply_blocks(const Task& task) {
  Block result = task.fresh(task.stage == Stage::simulation || is_float(*task.node.type));
  clear(result);
  const Tiling parts(task.box, results_at_once(task.stage, &task.node, task.box));
  for (int64_t index = 0; index < parts.count(); ++index) {
    const Block part = result.part(parts[index]);
    if (task.stage == Stage::simulation) {
      SimulatedPanels(task, part).multiply();
    } else if (task.stage == Stage::screen && result.run.has_errors()) {
      ScreenedPanels(task, part).multiply();
    } else {
      Panels(task, part).multiply();
    }
  }
  return result;
}

}  // namespace normcheck::formula
