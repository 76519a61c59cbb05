#pragma once

#include <cstdint>

namespace impls::cpu {

// A matrix of floats, row by row.
struct Block {
  float* data;
  int64_t rows;
  int64_t cols;
  int64_t stride;
};

// Matrix products on one thread, from Eigen.
struct Products {
  void (*a_times_b)(Block a, Block b, Block result);
  void (*a_times_bt)(Block a, Block b, Block result);
  void (*add_at_times_b)(Block a, Block b, Block result);
};

// Eigen picks its instructions when it is compiled, so product.cpp is compiled once for each of these.
extern const Products kPortableProducts;
extern const Products kAvx2Products;
extern const Products kAvx512Products;

}  // namespace impls::cpu
