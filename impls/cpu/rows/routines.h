// The loops over one row. Each instruction set has a table of them, and the operators are written once on top.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "common/scales.h"

namespace impls::cpu {

inline constexpr int64_t kCacheLine = 64;
// How many bytes ahead of a load, and of a store, memory is fetched.
inline constexpr size_t kLoadLead = 2048;
inline constexpr size_t kStoreLead = 512;

// So many elements fill whole cache lines, whatever their type.
inline int64_t in_lines(int64_t count) { return (count + kCacheLine - 1) / kCacheLine * kCacheLine; }

struct Output {
  void* data;
  Narrowing narrowing = {};
  bool stream = false;  // past the cache
};

// The mean is mean + rest, which keeps x - mean accurate however large the mean is.
struct Moments {
  float mean;
  float rest;
  double variance;
};

struct Statistics {
  float mean;
  float rest;
  float rstd;
};

// y = ((x - mean) - rest) rstd gain + beta
struct Normalizing : Statistics {
  const float* gain;
  const float* beta;  // may be null where the mean is not taken
  const void* next;   // a row to fetch meanwhile
};

// dx = rstd (g - c1 - xhat c2) + more, where g = dy gain
struct GradientRow {
  const void* x;
  const void* dy;
  const void* more;  // may be null
  Normalizing how;
  float c1;
  float c2;
  Output dx;
};

// dx = (of_exp exp(z - max) - of_spread spread) (1 - (z / cap)^2), without the last factor if the cap is 0
struct LossGradient {
  float max;
  float of_exp;
  float of_spread;
  const float* spread;
  float cap;
};

struct ColumnSums {
  float* dgamma;
  float* dbeta;  // may be null
};

struct SumPair {
  void operator+=(const SumPair& more) { *this = {first + more.first, second + more.second}; }

  double first;
  double second;
};

// Neighbouring rows to normalize, and as many later ones to sum. Pitches are in bytes.
struct Tile {
  [[nodiscard]] const void* x_row(size_t row) const { return static_cast<const char*>(x) + row * x_pitch; }
  [[nodiscard]] const void* later_row(size_t row) const { return static_cast<const char*>(later) + row * x_pitch; }
  [[nodiscard]] Output y_row(size_t row) const {
    return {static_cast<char*>(y.data) + row * y_pitch, y.narrowing, y.stream};
  }

  size_t rows;
  const void* x;
  const void* later;
  size_t x_pitch;
  Output y;
  size_t y_pitch;
  const float* gain;
  const float* beta;  // if null, the mean is not taken, and the first of the sums is not due
  const Statistics* statistics;
  SumPair* later_sums;
};

// The routines for rows of one type. Those that a type has no use for are null.
struct TypedRoutines {
  void (*widen)(const void* x, size_t n, float* y);
  void (*narrow)(const float* x, size_t n, float factor, Output y);
  // The same with a factor for each run of `group` values.
  void (*narrow_groups)(const float* x, size_t n, size_t group, const float* factors, Output y);

  // Sums of x and of its square, and the same of x - shift.
  SumPair (*sums)(const void* x, size_t n);
  SumPair (*deviations)(const void* x, size_t n, float shift);
  void (*normalize)(const void* x, size_t n, Normalizing how, Output y);

  // For integers: the exact sums of the codes and of their squares.
  std::array<int64_t, 2> (*code_sums)(const void* x, size_t n);

  // For f32, bf16 and f16.
  void (*add)(const void* a, const void* b, size_t n, void* sum);
  double (*sum)(const void* x, size_t n);
  void (*normalize_to_f32)(const void* x, size_t n, Normalizing how, Output y);
  // normalize and sums, to the bit. Reading one row while another is written keeps memory busy both ways.
  void (*normalize_and_sum)(const Tile& tile, size_t n);
  // Sums of g and of g xhat. It also adds the row's terms to the columns, and writes dx of `earlier` if there is one.
  SumPair (*gradient_sums)(const GradientRow& row, size_t n, ColumnSums columns, const GradientRow* earlier);
  void (*gradient)(const GradientRow& row, size_t n);
  float (*maximum)(const void* x, size_t n);
  double (*sum_exp)(const void* x, size_t n, float max, const void* next);
  // The same, and it keeps the terms.
  double (*sum_and_keep_exp)(const void* x, size_t n, float max, const void* next, float* terms);
  // y = (x - max) - log_sum
  void (*subtract)(const void* x, size_t n, float max, float log_sum, Output y);
  // dx = dy + factor exp(x - max)
  void (*add_exp)(const void* x, size_t n, float max, float factor, const void* dy, const void* next, Output dx);
  // z = cap tanh(x / cap)
  void (*softcap)(const void* x, size_t n, float cap, float* z);
  // The sum of weights (max - x).
  double (*weighted_gaps)(const void* x, size_t n, float max, const float* weights);
  void (*loss_gradient)(const float* z, size_t n, LossGradient how, Output dx);
};

struct FusedTable;

struct Routines {
  const TypedRoutines& operator[](Type type) const { return typed[static_cast<size_t>(type)]; }

  std::array<TypedRoutines, 10> typed;
  // The largest magnitude in each run of `block` values. NaNs are passed over.
  void (*amax)(const float* x, size_t n, size_t block, float* amax);
  // Between `n` bytes of e2m1x2 and twice as many of e2m1.
  void (*pack)(const uint8_t* codes, size_t n, uint8_t* pairs);
  void (*unpack)(const uint8_t* pairs, size_t n, uint8_t* codes);
  const FusedTable& fused;
  int vector_bytes;
};

struct Target {
  std::string name;
  const Routines* routines;
};

// The SIMD targets that this machine can run, the best first.
std::vector<Target> simd_targets();
const Routines& scalar_routines();

// Fills a table from `Loops<kType>`, a class of static functions, and `Loops<kType>::template normalize<kOut>`.
template <template <Type> class Loops, Type kType>
constexpr TypedRoutines typed_routines() {
  using L = Loops<kType>;
  TypedRoutines routines{.widen = L::widen, .narrow = L::narrow, .narrow_groups = L::narrow_groups};
  if constexpr (bytes_of(kType) > 1 || is_integer(kType)) {
    routines.deviations = L::deviations;
    routines.sums = L::sums;
    routines.normalize = L::template normalize<kType>;
  }
  if constexpr (is_integer(kType)) routines.code_sums = L::code_sums;
  if constexpr (bytes_of(kType) > 1) {
    routines.add = L::add;
    routines.sum = L::sum;
    routines.normalize_to_f32 = L::template normalize<Type::f32>;
    routines.normalize_and_sum = L::normalize_and_sum;
    routines.gradient_sums = L::gradient_sums;
    routines.gradient = L::gradient;
    routines.maximum = L::maximum;
    routines.sum_exp = L::sum_exp;
    routines.sum_and_keep_exp = L::sum_and_keep_exp;
    routines.subtract = L::subtract;
    routines.add_exp = L::add_exp;
    routines.softcap = L::softcap;
    routines.weighted_gaps = L::weighted_gaps;
    routines.loss_gradient = L::loss_gradient;
  }
  return routines;
}

template <template <Type> class Loops>
constexpr Routines routines_of(const FusedTable& fused, int vector_bytes = 0) {
  return {{typed_routines<Loops, Type::f32>(), typed_routines<Loops, Type::bf16>(), typed_routines<Loops, Type::f16>(),
           typed_routines<Loops, Type::e4m3>(), typed_routines<Loops, Type::e5m2>(), typed_routines<Loops, Type::i8>(),
           typed_routines<Loops, Type::u8>(), typed_routines<Loops, Type::e4m3fnuz>(),
           typed_routines<Loops, Type::e5m2fnuz>(), typed_routines<Loops, Type::e2m1>()},
          Loops<Type::f32>::amax,
          Loops<Type::f32>::pack,
          Loops<Type::f32>::unpack,
          fused,
          vector_bytes};
}

}  // namespace impls::cpu
