#include "cpu/product.h"

#include <Eigen/Core>

namespace impls::cpu {
namespace {

auto map(const Block& block) {
  using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  return Eigen::Map<Matrix, 0, Eigen::OuterStride<>>(block.data, block.rows, block.cols, {block.stride});
}

void a_times_b(Block a, Block b, Block result) { map(result).noalias() = map(a) * map(b); }
void a_times_bt(Block a, Block b, Block result) { map(result).noalias() = map(a) * map(b).transpose(); }
void add_at_times_b(Block a, Block b, Block result) { map(result).noalias() += map(a).transpose() * map(b); }

}  // namespace

const Products NORMCHECK_PRODUCTS = {a_times_b, a_times_bt, add_at_times_b};

}  // namespace impls::cpu
