// Matrix products in the widest vectors that the machine has. Each element is one chain of fused multiply-adds in the
// order of its terms, so that every width gives the same bits.
#pragma once

#include <cstdint>
#include <span>

namespace normcheck {

// Of at most so many terms at once.
inline constexpr int64_t kPanelTerms = 256;

// c += scale a b, where a is rows x terms and b is terms x cols. Both are dense, unless they are given pitches.
template <class Scalar, class Total = double>
struct Multiplication {
  const Scalar* a;
  const Scalar* b;
  Total* c;
  int64_t rows;
  int64_t terms;
  int64_t cols;
  int64_t c_pitch;
  Total scale = 1;
  int64_t b_pitch = cols;
  int64_t a_pitch = terms;
  int64_t a_step = 1;  // from one term to the next
};

struct Multiplier {
  int vector_bytes;
  void (*doubles)(const Multiplication<double>&);
  void (*floats)(const Multiplication<float>&);
  void (*into_floats)(const Multiplication<float, float>&);
};

// Those that this machine can run, the widest first. The last needs no fused multiply-add, so its bits may differ.
std::span<const Multiplier> multipliers();

inline void multiply_add(const Multiplication<double>& work) { multipliers().front().doubles(work); }
inline void multiply_add(const Multiplication<float>& work) { multipliers().front().floats(work); }

}  // namespace normcheck
