#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "reference/description/problem.h"
#include "reference/formats/format.h"

namespace normcheck {

// The inputs of a problem, as stored.
class Inputs {
 public:
  virtual ~Inputs() = default;
  [[nodiscard]] virtual bool has(std::string_view tensor) const = 0;
  // Whether a kernel's output of this name can be read as an input can.
  [[nodiscard]] virtual bool has_answer(std::string_view /*output*/) const { return false; }
  // One row of a tensor. It stays valid until the next read of the same tensor.
  virtual std::span<const double> read(std::string_view tensor, int64_t row) = 0;
  // Neighbouring elements of a tensor whose rows have `cols` of them, from the one with the number `first` on. It gives
  // the memory of as many that follow, if it has them there.
  virtual std::span<const std::byte> read_elements(std::string_view tensor, int64_t cols, int64_t first,
                                                   std::span<double> values);
  // The stage of codes shows a row before it takes the largest magnitudes. A mutation may change it.
  virtual void before_amax(int64_t /*row*/, std::span<double> /*values*/) {}
};

// What one row of an input is made from. The random values depend on the seed, the tensor, the row and the column
// alone.
class Draw {
 public:
  virtual ~Draw() = default;
  virtual void normal(std::span<double> values) = 0;
  virtual void uniform(std::span<double> values) = 0;  // in (0, 1), and independent of normal()
  // The same, but alike for all rows, and otherwise for each salt.
  virtual void common(std::span<double> values, int64_t salt) = 0;
  [[nodiscard]] virtual int64_t row() const = 0;
  // A row of the case's input family, rounded to the tensor's type.
  virtual void family(std::span<double> values) = 0;
  // The matching row of an input that stands earlier in the operator's list.
  virtual std::span<const double> input(std::string_view tensor) = 0;
};

// Makes a row. Its bits must be the same on every machine: no libm but sqrt, and no sums in an order that may vary.
using Fill = std::function<void(Draw&, std::span<double>)>;

Fill fill_constant(double value);
Fill fill_normal(double mean, double spread);
Fill fill_uniform(double low, double high);
// The incoming gradient that the option `dy` asks for, in this type. Each operator has its own way to be `correlated`.
Fill fill_gradient(const Problem& problem, const Format& type, Fill correlated);

// An output of codes: value = (code - zero) * scale. The codes are judged against the scale that the kernel used.
struct Coding {
  // What code - zero can be.
  [[nodiscard]] Grid grid(const Format& format) const;

  std::string scale;       // the tensor that holds it, an input or an output. That may hold codes in its turn
  int64_t block = 0;       // neighbours in a row that share a scale; 0 for all of them
  int64_t block_rows = 0;  // the same down a column, where that tensor belongs to all rows
  double zero = 0;
  bool saturates = true;
  bool is_reciprocal = false;  // the tensor holds 1 / scale
  double lowest = -kInfinity;  // code - zero is clamped to these, where they lie within the format's range
  double highest = kInfinity;
};

struct Tensor {
  enum class Extent {
    matrix,   // a row for each of the problem's rows, with a stride
    per_row,  // the same but always dense: statistics, scales, targets
    shared,   // belongs to all rows
  };

  // A size that is left out is no dimension of the shape; but a matrix then has the problem's own.
  static Tensor matrix(std::string name, const Format& format, const Problem& problem, int64_t cols = 0);
  static Tensor per_row(std::string name, const Format& format, const Problem& problem, int64_t cols = 0);
  static Tensor per_column(std::string name, const Format& format, const Problem& problem);
  static Tensor shared(std::string name, const Format& format, int64_t cols = 0, int64_t rows = 0);
  // With `has_rows`, its shape starts with the sizes that count the rows.
  static Tensor of_shape(std::string name, const Format& format, const Problem& problem, Shape shape, bool has_rows);

  // An input with no fill takes the case's input family.
  [[nodiscard]] Tensor input(Fill fill = {}) const;
  [[nodiscard]] Tensor output(std::optional<Coding> coding = {}) const;
  // An output that only kernels whose `supports` lists this name are asked for.
  [[nodiscard]] Tensor optional_output(std::string feature) const;
  [[nodiscard]] Tensor main() const;
  [[nodiscard]] Tensor saved() const;
  void lay_out_as(const Tensor& other);

  // The values in a row. They are more than `cols` where they are packed.
  [[nodiscard]] int64_t width() const { return cols * format->packing - unused; }
  // With the rows in one dimension, and the elements of a row in another.
  [[nodiscard]] Shape flat_shape() const;
  // In elements, for rows that start `pitch` elements apart.
  [[nodiscard]] Shape strides(int64_t pitch) const;

  std::string name;
  const Format* format;
  Extent extent;
  int64_t rows;
  int64_t cols;
  int rank;  // of the flat shape: 0 for a scalar, and 1 for a vector, be it a row or a column
  Shape shape;
  size_t row_rank = 0;            // so many of the shape's first dimensions count the rows
  std::vector<std::string> axes;  // the names of the shape's dimensions, if the operator names them
  bool is_output = false;
  Fill fill;
  std::optional<Coding> coding;
  std::string feature;
  std::string over;  // the input that a call in place has in its memory

  // The main input has the problem's dtype. The main output is what a function returns first, and it decides whether
  // anything was judged.
  bool is_main = false;
  bool is_saved = false;    // an input of a backward pass that the forward pass has left for it
  bool is_boolean = false;  // its bytes are 0 or 1
  std::string gradient_of;  // an input or an output of the forward pass
  std::string view_of;      // the input whose elements an output only rearranges
  std::vector<std::string> aliases;
  int64_t unused = 0;  // places in the last element of a packed row
};

using Tensors = std::vector<Tensor>;

}  // namespace normcheck
