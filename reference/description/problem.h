#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "reference/formats/format.h"
#include "support/text.h"

namespace normcheck {

struct Operator;

using Shape = std::vector<int64_t>;

// The option that says how many of the last dimensions make a row, where the operator takes any rank.
inline constexpr std::string_view kRowDims = "dims";

// An operator with its dtype, shape and options: everything about a call but the values of its inputs.
class Problem {
 public:
  // Throws InputError if the parts do not fit the operator. Settings that have no effect beside the others are dropped.
  Problem(const Operator& op, std::string_view dtype, Shape shape, const Settings& settings);
  // The smallest that the operator has with these options.
  static Problem example(const Operator& op, std::string_view dtype, const Settings& settings = {});

  // The same with `changes` made to its options. Throws InputError.
  [[nodiscard]] Problem with(Settings changes) const;
  // The same with other sizes() too, each raised to the next that its dimension can have. Throws InputError.
  [[nodiscard]] Problem resized(Shape sizes, Settings changes = {}) const;
  // The same with fewer rows, which has this size in its first dimension.
  [[nodiscard]] Problem with_batch(int64_t size) const;

  [[nodiscard]] const Operator& op() const { return *op_; }
  [[nodiscard]] const Format& dtype() const { return *dtype_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  // One for each of the operator's dimensions.
  [[nodiscard]] Shape sizes() const;
  // Of a dimension, or of "rows" or "cols". None for another name.
  [[nodiscard]] std::optional<int64_t> size(std::string_view dimension) const;
  // Tensors are stored as rows x cols. So many of the shape's first dimensions count the rows, and the others make one.
  [[nodiscard]] size_t row_rank() const { return row_rank_; }
  [[nodiscard]] int64_t rows() const { return rows_; }
  [[nodiscard]] int64_t cols() const { return cols_; }

  // The options that differ from their defaults.
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] bool sets(std::string_view option) const { return settings_.contains(option); }
  [[nodiscard]] bool has(std::string_view option) const;

  [[nodiscard]] std::string_view text(std::string_view option) const;
  [[nodiscard]] double number(std::string_view option) const;
  [[nodiscard]] int64_t integer(std::string_view option) const { return static_cast<int64_t>(number(option)); }
  // An option that the operator lacks is false, or the dtype.
  [[nodiscard]] bool flag(std::string_view option) const { return has(option) && text(option) == "true"; }
  [[nodiscard]] const Format& type(std::string_view option) const;

 private:
  void check_dimensions() const;
  void flatten();

  const Operator* op_;
  const Format* dtype_;
  Shape shape_;
  Settings settings_;
  size_t row_rank_ = 0;
  int64_t rows_ = 1;
  int64_t cols_ = 1;
};

}  // namespace normcheck
