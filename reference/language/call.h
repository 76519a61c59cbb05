#pragma once

#include "reference/graph/build.h"
#include "reference/language/library.h"
#include "support/input_error.h"

namespace normcheck::formula {

// The arguments of one call, by their parameters' names.
struct Bound {
  const Argument& operator[](std::string_view name) const { return names.find(name)->second; }
  [[nodiscard]] Term x() const { return (*this)["x"].tensor(); }
  [[nodiscard]] Term tensor(std::string_view name) const { return as_tensor((*this)[name].tensor()); }
  [[nodiscard]] int64_t integer(std::string_view name) const { return (*this)[name].integer(); }
  [[nodiscard]] Shape integers(std::string_view name) const { return (*this)[name].integers(); }
  [[nodiscard]] bool flag(std::string_view name) const { return integer(name) != 0; }
  [[nodiscard]] Terms tensors(std::string_view name) const {
    Terms all;
    for (const Argument& item : (*this)[name].list()) all.push_back(item.tensor());
    return all;
  }
  [[nodiscard]] Shape axes() const { return integers("axis"); }
  [[nodiscard]] Sliding sliding() const {
    return {names.contains("size") ? integers("size") : Shape(), integers("stride"), integers("padding"),
            names.contains("dilation") ? integers("dilation") : Shape{1}, scope.winograd};
  }
  [[nodiscard]] Window slice() const {
    const auto end = [&](const char* name) {
      return static_cast<int64_t>(std::clamp((*this)[name].number(), -0x1p44, 0x1p44));
    };
    if (std::isunordered((*this)["start"].number(), (*this)["stop"].number())) reject("a slice needs numbers");
    return slice_of(x()->shape, axis_of(x(), integer("axis")), end("start"), end("stop"), integer("step"));
  }

  Scope& scope;
  Names names;
};

}  // namespace normcheck::formula
