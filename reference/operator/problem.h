#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "reference/formats/format.h"

namespace normcheck {

struct Operator;

using Shape = std::vector<int64_t>;
using Settings = std::map<std::string, std::string, std::less<>>;

// An operator with its dtype, shape and options: everything about a call but the values of its inputs.
class Problem {
 public:
  // Throws InputError if the parts do not fit the operator. Settings that have no effect beside the others are dropped.
  Problem(const Operator& op, std::string_view dtype, Shape shape, const Settings& settings);

  [[nodiscard]] const Operator& op() const { return *op_; }
  [[nodiscard]] const Format& dtype() const { return *dtype_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  // The last `dims` dimensions flatten into a row, and the others count the rows.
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
  void flatten();

  const Operator* op_;
  const Format* dtype_;
  Shape shape_;
  Settings settings_;
  int64_t rows_ = 1;
  int64_t cols_ = 1;
};

}  // namespace normcheck
