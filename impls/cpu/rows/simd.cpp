// The routines in Highway. This file is compiled once for each target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/rows/simd.cpp"
#include <hwy/foreach_target.h>
// The order matters.
#include <hwy/highway.h>

// Highway's own stand-ins for SIMD would only repeat the scalar baseline.
#undef NORMCHECK_IS_SIMD
#define NORMCHECK_IS_SIMD (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128)

#include "cpu/rows/functions-inl.h"
#include "cpu/rows/walk-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impls::cpu::HWY_NAMESPACE {

#if NORMCHECK_IS_SIMD

extern const FusedTable kFused;

template <Type kType>
struct Loops {
  static HWY_INLINE V load(auto at, const void* row) { return at.template load<kType>(row); }
  static HWY_INLINE V load_f32(auto at, const float* row) { return at.template load<Type::f32>(row); }

  static HWY_INLINE V xhat(auto at, const void* x, const Normalizing& how) {
    return hn::MulAdd(hn::Sub(load(at, x), splat(how.mean)), splat(how.rstd), splat(-how.rest * how.rstd));
  }

  static HWY_INLINE V exp_below(auto at, const void* x, float max) {
    return exp_up_to_one(hn::Sub(load(at, x), splat(max)));
  }

  static void widen(const void* x, size_t n, float* y) {
    write<Type::f32>(n, {y}, [=](auto at) NORMCHECK_BODY { return load(at, x); });
  }

  static void narrow(const float* x, size_t n, float factor, Output y) {
    write<kType>(n, y, [=](auto at) NORMCHECK_BODY {
      at.template fetch<Type::f32>(x + kLoadLead / sizeof *x);
      return hn::Mul(load_f32(at, x), splat(factor));
    });
  }

  static void add(const void* a, const void* b, size_t n, void* sum) {
    write<kType>(n, {sum}, [=](auto at) NORMCHECK_BODY { return hn::Add(load(at, a), load(at, b)); });
  }

  static double sum(const void* x, size_t n) {
    return sum_pair(n, [=](auto at, V& sum, V&) NORMCHECK_BODY { sum = hn::Add(sum, load(at, x)); }).first;
  }

  static HWY_INLINE void add_powers(V value, V& sum, V& squares) {
    sum = hn::Add(sum, value);
    squares = hn::MulAdd(value, value, squares);
  }

  static SumPair sums(const void* x, size_t n) {
    return sum_pair(n, [=](auto at, V& sum, V& squares) NORMCHECK_BODY { add_powers(load(at, x), sum, squares); });
  }

  static SumPair deviations(const void* x, size_t n, float shift) {
    return sum_pair(n, [=](auto at, V& sum, V& squares)
                           NORMCHECK_BODY { add_powers(at.keep(hn::Sub(load(at, x), splat(shift))), sum, squares); });
  }

  static std::array<int64_t, 2> code_sums(const void* row, size_t n) {
    constexpr size_t kBlock = 32768;  // 255^2 times this still fits an int32
    const hn::Repartition<int16_t, Ints> shorts;
    const auto* x = static_cast<const Raw<kType>*>(row);
    const size_t lanes = hn::Lanes(shorts);
    std::array<int64_t, 2> sums{};
    size_t i = 0;
#if NORMCHECK_HAS_BF16
    // VNNI multiplies unsigned by signed bytes. Flipping the top bit makes one of the other, by adding or taking 128.
    while (i + 64 <= n) {
      constexpr bool kIsSigned = kType == Type::i8;
      const auto dot = [](VI total, __m512i codes, __m512i other) HWY_ATTR {
        return kIsSigned ? add_byte_products(total, other, codes) : add_byte_products(total, codes, other);
      };
      VI sum = splat_int(0), products = sum;
      for (const size_t end = std::min(n, i + kBlock); i + 64 <= end; i += 64) {
        const __m512i codes = _mm512_loadu_si512(x + i);
        sum = dot(sum, codes, _mm512_set1_epi8(1));
        products = dot(products, codes, _mm512_xor_si512(codes, _mm512_set1_epi8(-128)));
      }
      const int64_t total = hn::GetLane(hn::SumOfLanes(Ints(), sum));
      sums[0] += total;
      sums[1] += hn::GetLane(hn::SumOfLanes(Ints(), products)) + (kIsSigned ? -128 : 128) * total;
    }
#endif
    while (i + lanes <= n) {
      VI sum = splat_int(0), more_sum = sum, squares = sum, more_squares = sum;
      for (const size_t end = std::min(n, i + kBlock); i + lanes <= end; i += lanes) {
        const auto codes = hn::PromoteTo(shorts, hn::LoadU(hn::Rebind<Raw<kType>, decltype(shorts)>(), x + i));
        sum = hn::ReorderWidenMulAccumulate(Ints(), codes, hn::Set(shorts, 1), sum, more_sum);
        squares = hn::ReorderWidenMulAccumulate(Ints(), codes, codes, squares, more_squares);
      }
      sums[0] += hn::GetLane(hn::SumOfLanes(Ints(), hn::Add(sum, more_sum)));
      sums[1] += hn::GetLane(hn::SumOfLanes(Ints(), hn::Add(squares, more_squares)));
    }
    for (; i < n; ++i) sums = {sums[0] + x[i], sums[1] + x[i] * x[i]};
    return sums;
  }

  // Without kShifts there is neither a mean nor a beta.
  template <bool kShifts>
  static HWY_INLINE V affine(auto at, const void* x, const Normalizing& how) {
    if constexpr (kShifts) return hn::MulAdd(xhat(at, x, how), load_f32(at, how.gain), load_f32(at, how.beta));
    return hn::Mul(hn::Mul(load(at, x), splat(how.rstd)), load_f32(at, how.gain));
  }

  template <Type kOut, bool kShifts = true>
  static void normalize(const void* x, size_t n, Normalizing how, Output y) {
    if (kShifts && how.beta == nullptr) return normalize<kOut, false>(x, n, how, y);
    write<kOut>(n, y, [=](auto at) NORMCHECK_BODY {
      if (how.next != nullptr) at.template fetch<kType>(how.next);
      return affine<kShifts>(at, x, how);
    });
  }

  template <bool kShifts = true>
  static void normalize_and_sum(const Tile& given, size_t n) {
    if (kShifts && given.beta == nullptr) return normalize_and_sum<false>(given, n);
    const Tile tile = given;  // which no store can change
    std::fill_n(tile.later_sums, tile.rows, SumPair{});
    // A strip of columns at a time, so that its weights stay in the first cache however wide the rows are.
    for (size_t start = 0; start < n; start += summed_in_floats()) {
      const auto in_strip = [=](const void* row) { return static_cast<const Raw<kType>*>(row) + start; };
      for (size_t row = 0; row < tile.rows; ++row) {
        const Normalizing how{tile.statistics[row], tile.gain + start, kShifts ? tile.beta + start : nullptr};
        Output y = tile.y_row(row);
        y.data = static_cast<Raw<kType>*>(y.data) + start;
        const auto value = [=, x = in_strip(tile.x_row(row))](auto at)
                               NORMCHECK_BODY { return affine<kShifts>(at, x, how); };
        const auto add = [later = in_strip(tile.later_row(row)), y](auto at, V& sum, V& squares) NORMCHECK_BODY {
          if (y.stream || !NORMCHECK_HAS_AVX512) at.template fetch<kType>(later + kLoadLead / sizeof *later);
          at.template fetch_to_store<kType>(y);
          add_powers(load(at, later), sum, squares);
        };
        const SumPair sums = sum_pair(std::min(n - start, summed_in_floats()), add, writer<kType>(y, value));
        tile.later_sums[row] += {kShifts ? sums.first : 0, sums.second};
      }
    }
  }

  template <bool kMore>
  static HWY_INLINE auto dx_of(const GradientRow& row) {
    return [row](auto at) NORMCHECK_BODY {
      const V g = hn::MulSub(load(at, row.dy), load_f32(at, row.how.gain), splat(row.c1));
      const V centred = hn::NegMulAdd(xhat(at, row.x, row.how), splat(row.c2), g);
      if constexpr (kMore) return hn::MulAdd(centred, splat(row.how.rstd), load(at, row.more));
      return hn::Mul(centred, splat(row.how.rstd));
    };
  }

  static SumPair gradient_sums(const GradientRow& row, size_t n, ColumnSums columns, const GradientRow* earlier) {
    const auto add = [row, columns](auto at, V& c1, V& c2) NORMCHECK_BODY {
      at.template fetch_far<kType>(row.how.next);
      at.template fetch<kType>(static_cast<const char*>(row.dy) + kLoadLead);
      const V dy = load(at, row.dy);
      const V term = at.keep(hn::Mul(dy, xhat(at, row.x, row.how)));
      const V gain = load_f32(at, row.how.gain);
      at.template store<Type::f32>(hn::Add(load_f32(at, columns.dgamma), term), {columns.dgamma});
      if (columns.dbeta != nullptr) {
        at.template store<Type::f32>(hn::Add(load_f32(at, columns.dbeta), dy), {columns.dbeta});
      }
      c1 = hn::MulAdd(dy, gain, c1);
      c2 = hn::MulAdd(term, gain, c2);
    };
    if (earlier == nullptr) return sum_pair(n, add);
    if (earlier->more != nullptr) return sum_pair(n, add, writer<kType>(earlier->dx, dx_of<true>(*earlier)));
    return sum_pair(n, add, writer<kType>(earlier->dx, dx_of<false>(*earlier)));
  }

  static void gradient(const GradientRow& row, size_t n) {
    row.more != nullptr ? write<kType>(n, row.dx, dx_of<true>(row)) : write<kType>(n, row.dx, dx_of<false>(row));
  }

  static float maximum(const void* x, size_t n) {
    return largest(0, n, -INFINITY, [=](auto at) NORMCHECK_BODY { return load(at, x); });
  }

  static double sum_exp(const void* x, size_t n, float max, const void* next) {
    const auto add = [=](auto at, V& sum, V&) NORMCHECK_BODY {
      at.template fetch<kType>(next);
      sum = hn::Add(sum, at.keep(exp_below(at, x, max)));
    };
    return sum_pair(n, add).first;
  }

  static double sum_and_keep_exp(const void* x, size_t n, float max, const void* next, float* terms) {
    const auto add = [=](auto at, V& sum, V&) NORMCHECK_BODY {
      at.template fetch<kType>(next);
      const V term = at.keep(exp_below(at, x, max));
      at.template store<Type::f32>(term, {terms});
      sum = hn::Add(sum, term);
    };
    return sum_pair(n, add).first;
  }

  static void subtract(const void* x, size_t n, float max, float log_sum, Output y) {
    write<kType>(n, y,
                 [=](auto at) NORMCHECK_BODY { return hn::Sub(hn::Sub(load(at, x), splat(max)), splat(log_sum)); });
  }

  static void add_exp(const void* x, size_t n, float max, float factor, const void* dy, const void* next, Output dx) {
    write<kType>(n, dx, [=](auto at) NORMCHECK_BODY {
      at.template fetch<kType>(next);
      at.template fetch<kType>(static_cast<const char*>(x) + kLoadLead);
      return hn::MulAdd(exp_below(at, x, max), splat(factor), load(at, dy));
    });
  }

  static void softcap(const void* x, size_t n, float cap, float* z) {
    write<Type::f32>(n, {z}, [=, factor = -2 / cap](auto at) NORMCHECK_BODY {
      const V logit = load(at, x);
      const V power = exp_up_to_one(hn::Mul(hn::Abs(logit), splat(factor)));
      const V tanh = hn::Div(hn::Sub(splat(1), power), hn::Add(splat(1), power));
      return hn::CopySign(hn::Mul(tanh, splat(cap)), logit);
    });
  }

  static double weighted_gaps(const void* x, size_t n, float max, const float* weights) {
    const auto add = [=](auto at, V& sum, V&) NORMCHECK_BODY {
      sum = hn::MulAdd(hn::Sub(splat(max), load(at, x)), load_f32(at, weights), sum);
    };
    return sum_pair(n, add).first;
  }

  static void loss_gradient(const float* z, size_t n, LossGradient how, Output dx) {
    write<kType>(n, dx, [=, inverse = 1 / how.cap](auto at) NORMCHECK_BODY {
      const V logit = load_f32(at, z);
      const V spread = hn::Mul(load_f32(at, how.spread), splat(how.of_spread));
      const V dz = hn::MulSub(exp_up_to_one(hn::Sub(logit, splat(how.max))), splat(how.of_exp), spread);
      const V tanh = hn::Mul(logit, splat(inverse));
      return how.cap == 0 ? dz : hn::Mul(dz, hn::NegMulAdd(tanh, tanh, splat(1)));
    });
  }

  static void amax(const float* x, size_t n, size_t block, float* amax) {
    for (size_t start = 0; start < n; start += block) {
      *amax++ =
          largest(start, std::min(n, start + block), 0, [=](auto at) NORMCHECK_BODY { return hn::Abs(load(at, x)); });
    }
  }

  static void narrow_groups(const float* x, size_t n, size_t group, const float* factors, Output y) {
    if (!std::has_single_bit(group) || group < hn::Lanes(Floats())) {
      for (size_t start = 0; start < n; start += group)
        narrow(x + start, std::min(group, n - start), *factors++,
               {static_cast<Raw<kType>*>(y.data) + start, y.narrowing});
      return;
    }
    // No vector spans two groups, unless the walk starts at a later cache line.
    y.stream = y.stream && bytes_to_line(y.data) == 0;
    write<kType>(n, y, [=, shift = std::countr_zero(group)](auto at) NORMCHECK_BODY {
      return hn::Mul(load_f32(at, x), splat(factors[at.index >> shift]));
    });
  }

  using Pairs = hn::Repartition<uint16_t, Floats>;

  static void pack(const uint8_t* codes, size_t n, uint8_t* pairs) {
    const hn::Rebind<uint8_t, Pairs> bytes;
    size_t i = 0;
    for (; i + hn::Lanes(Pairs()) <= n; i += hn::Lanes(Pairs())) {
      const auto two = hn::BitCast(Pairs(), hn::LoadU(hn::Repartition<uint8_t, Floats>(), codes + 2 * i));
      const auto low = hn::And(hn::Or(two, hn::ShiftRight<4>(two)), hn::Set(Pairs(), 0xFF));
      hn::StoreU(hn::DemoteTo(bytes, hn::BitCast(hn::RebindToSigned<Pairs>(), low)), bytes, pairs + i);
    }
    for (; i < n; ++i) pairs[i] = codes[2 * i] | codes[2 * i + 1] << 4;
  }

  static void unpack(const uint8_t* pairs, size_t n, uint8_t* codes) {
    const hn::Repartition<uint8_t, Floats> bytes;
    size_t i = 0;
    for (; i + hn::Lanes(Pairs()) <= n; i += hn::Lanes(Pairs())) {
      const auto pair = hn::PromoteTo(Pairs(), hn::LoadU(hn::Rebind<uint8_t, Pairs>(), pairs + i));
      const auto two = hn::And(hn::Or(pair, hn::ShiftLeft<4>(pair)), hn::Set(Pairs(), 0x0F0F));
      hn::StoreU(hn::BitCast(bytes, two), bytes, codes + 2 * i);
    }
    for (i *= 2; i < 2 * n; ++i) codes[i] = pairs[i / 2] >> (i % 2 * 4) & 15;
  }
};

const Routines* target_routines() {
  static constexpr Routines kRoutines = routines_of<Loops>(kFused, hn::MaxLanes(Floats()) * sizeof(float));
  return &kRoutines;
}

#else

const Routines* target_routines() { return nullptr; }

#endif

}  // namespace impls::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE

namespace impls::cpu {

HWY_EXPORT(target_routines);

std::vector<Target> simd_targets() {
  std::vector<Target> targets;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
#if HWY_ARCH_X86
    if (target < HWY_AVX3 && !__builtin_cpu_supports("avx512bf16")) continue;
#endif
    hwy::SetSupportedTargetsForTest(target);
    const Routines* routines = HWY_DYNAMIC_DISPATCH(target_routines)();
    std::string name = hwy::TargetName(target);
    for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
    if (routines != nullptr) targets.push_back({name, routines});
  }
  hwy::SetSupportedTargetsForTest(0);
  return targets;
}

}  // namespace impls::cpu

#endif
