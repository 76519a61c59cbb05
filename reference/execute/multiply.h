// Matrix products in the widest vectors that the machine has. Each element is one chain of fused multiply-adds in the
// order of its terms, so that every width gives the same bits.
#pragma once

#include <cstdint>
#include <span>

namespace normcheck::formula {

// Of at most so many terms at once.
inline constexpr int64_t kPanelTerms = 256;

// c += scale a b, where a is rows x terms and b is terms x cols. Both are dense.
template <class Scalar>
struct Multiplication {
  const Scalar* a;
  const Scalar* b;
  double* c;
  int64_t rows;
  int64_t terms;
  int64_t cols;
  int64_t c_pitch;
  double scale = 1;
};

struct Multiplier {
  void (*doubles)(const Multiplication<double>&);
  void (*floats)(const Multiplication<float>&);
};

// Those that this machine can run, the fastest first.
std::span<const Multiplier> multipliers();

inline void multiply_add(const Multiplication<double>& work) { multipliers().front().doubles(work); }
inline void multiply_add(const Multiplication<float>& work) { multipliers().front().floats(work); }

}  // namespace normcheck::formula
