#include "cpu/product.h"

#include "support/products/multiply.h"

namespace impls::cpu {

void add_product(const Routines& routines, const Block& a, const Block& b, const Block& result) {
  const auto all = normcheck::multipliers();
  const auto multiplier = std::ranges::find_if(all.begin(), all.end() - 1, [&](const normcheck::Multiplier& one) {
    return one.vector_bytes <= routines.vector_bytes;
  });
  for (int64_t k = 0; k < a.cols; k += normcheck::kPanelTerms) {
    const int64_t terms = std::min(normcheck::kPanelTerms, a.cols - k);
    multiplier->into_floats({a.data + k * a.step, b.data + k * b.stride, result.data, a.rows, terms, b.cols,
                             result.stride, 1, b.stride, a.stride, a.step});
  }
}

void set_product(const Routines& routines, const Block& a, const Block& b, const Block& result) {
  for (int64_t row = 0; row < result.rows; ++row) std::fill_n(result.data + row * result.stride, result.cols, 0);
  add_product(routines, a, b, result);
}

}  // namespace impls::cpu
