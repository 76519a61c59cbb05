#pragma once

#include "cpu/rows/routines.h"

namespace impls::cpu {

// A matrix of floats.
struct Block {
  [[nodiscard]] Block transposed() const { return {data, cols, rows, step, stride}; }

  float* data;
  int64_t rows;
  int64_t cols;
  int64_t stride;
  int64_t step = 1;  // along a row
};

// On one thread, in vectors no wider than those of the routines. Only `a` may be transposed.
void add_product(const Routines& routines, const Block& a, const Block& b, const Block& result);
void set_product(const Routines& routines, const Block& a, const Block& b, const Block& result);

}  // namespace impls::cpu
