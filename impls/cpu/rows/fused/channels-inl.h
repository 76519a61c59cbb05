// The loops of GroupNorm and BatchNorm.
#if defined(NORMCHECK_CPU_CHANNELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NORMCHECK_CPU_CHANNELS_INL_H
#undef NORMCHECK_CPU_CHANNELS_INL_H
#else
#define NORMCHECK_CPU_CHANNELS_INL_H
#endif

#include "cpu/rows/fused/access-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impls::cpu::HWY_NAMESPACE {

template <Type kType, bool kInColumns>
struct ChannelLoops : RowAccess<kType> {
  using Access = RowAccess<kType>;
  using Access::load_f32, Access::load_and_fetch, Access::row_of, Access::write_row;

  static constexpr size_t kWidestInStrips = 256;

  // One row of a block. A channel's weight is a number here, or else an array along the row.
  template <bool kSilu>
  struct Line {
    using Weight = std::conditional_t<kInColumns, const float*, float>;

    static HWY_INLINE Line of(const ChannelBlock& block, const ChannelWeights& how, int64_t i) {
      const auto its = [i](const float* values) {
        if constexpr (kInColumns) {
          return values;
        } else {
          return values[i];
        }
      };
      return {row_of(block.x, i), row_of(block.dy, i), block.lead,  its(how.mean), its(how.rstd),
              its(how.gain),      its(how.beta),       its(how.c1), its(how.c2),   its(how.factor)};
    }

    static HWY_INLINE V get(auto /*at*/, float weight) { return splat(weight); }
    static HWY_INLINE V get(auto at, const float* weights) { return load_f32(at, weights); }

    [[nodiscard]] HWY_INLINE V deviation(auto at) const { return hn::Sub(load_and_fetch(at, x, lead), get(at, mean)); }
    [[nodiscard]] HWY_INLINE V xhat(auto at) const { return hn::Mul(deviation(at), get(at, rstd)); }
    [[nodiscard]] HWY_INLINE V affine(auto at, V xhat) const { return hn::MulAdd(xhat, get(at, gain), get(at, beta)); }

    [[nodiscard]] HWY_INLINE V y(auto at) const {
      const V value = hn::MulAdd(deviation(at), get(at, factor), get(at, beta));
      return kSilu ? activate(Activation::silu, value) : value;
    }

    [[nodiscard]] HWY_INLINE V g(auto at, V xhat) const {
      const V given = load_and_fetch(at, dy, lead);
      if constexpr (!kSilu) return given;
      V slope = given;
      activate(Activation::silu, affine(at, xhat), slope);
      return hn::Mul(given, slope);
    }

    const void* x;
    const void* dy;
    size_t lead;
    Weight mean, rstd, gain, beta, c1, c2, factor;
  };

  // Adds a and a b to the sums, where terms(line, at, b) gives a and sets b. The block and the weights are copies,
  // which no store can change.
  template <bool kSilu>
  static HWY_INLINE void add_up(ChannelBlock block, ChannelWeights how, float* first, float* second, auto terms) {
    const auto add = [&](const Line<kSilu>& line, auto at, V& sum, V& products) NORMCHECK_BODY {
      V b = sum;
      const V a = at.keep(terms(line, at, b));
      sum = hn::Add(sum, a);
      products = hn::MulAdd(a, at.keep(b), products);
    };
    const size_t n = block.x.cols;
    if constexpr (kInColumns) {
      // Four rows at a time, so that the sums are loaded and stored less often.
      const auto add_rows = [&](auto... lines) NORMCHECK_BODY {
        walk(0, n, [&](auto at) NORMCHECK_BODY {
          V sum = splat(-0.0F), products = sum;
          (add(lines, at, sum, products), ...);
          at.template store<Type::f32>(hn::Add(load_f32(at, first), sum), {first});
          at.template store<Type::f32>(hn::Add(load_f32(at, second), products), {second});
        });
      };
      const auto line = [&](int64_t i) NORMCHECK_BODY { return Line<kSilu>::of(block, how, i); };
      int64_t i = 0;
      for (; i + 4 <= block.x.rows; i += 4) add_rows(line(i), line(i + 1), line(i + 2), line(i + 3));
      for (; i < block.x.rows; ++i) add_rows(line(i));
    } else {
      for (int64_t i = 0; i < block.x.rows; ++i) {
        const SumPair sums = sum_pair(n, [&, line = Line<kSilu>::of(block, how, i)](auto at, V& sum, V& products)
                                             NORMCHECK_BODY { add(line, at, sum, products); });
        first[i] += static_cast<float>(sums.first);
        second[i] += static_cast<float>(sums.second);
      }
    }
  }

  template <bool kSilu>
  static HWY_INLINE void write_all(ChannelBlock block, ChannelWeights how, auto value) {
    for (int64_t i = 0; i < block.x.rows; ++i) {
      write_row(block.x.cols, {row_of(block.out, i), {}, block.stream},
                [=, line = Line<kSilu>::of(block, how, i)](auto at) NORMCHECK_BODY { return value(line, at); });
    }
  }

  static void deviations(const ChannelBlock& block, const ChannelWeights& how, float* first, float* second) {
    add_up<false>(block, how, first, second,
                  [](const auto& line, auto at, V& same) NORMCHECK_BODY { return same = line.deviation(at); });
  }

  static void gradient_sums(const ChannelBlock& block, const ChannelWeights& how, float* first, float* second) {
    const auto terms = [](const auto& line, auto at, V& xhat) NORMCHECK_BODY {
      xhat = line.xhat(at);
      return line.g(at, xhat);
    };
    how.silu ? add_up<true>(block, how, first, second, terms) : add_up<false>(block, how, first, second, terms);
  }

  // Short rows that lie in the cache. Four vectors' weights stay in registers while it goes down their columns.
  static HWY_INLINE void normalize_in_strips(ChannelBlock block, ChannelWeights how) {
    for (size_t col = 0, n = block.x.cols; col < n; col += 4 * hn::Lanes(Floats())) {
      const Whole at{col};
      const V m0 = load_f32(at[0], how.mean), f0 = load_f32(at[0], how.factor), b0 = load_f32(at[0], how.beta);
      const V m1 = load_f32(at[1], how.mean), f1 = load_f32(at[1], how.factor), b1 = load_f32(at[1], how.beta);
      const V m2 = load_f32(at[2], how.mean), f2 = load_f32(at[2], how.factor), b2 = load_f32(at[2], how.beta);
      const V m3 = load_f32(at[3], how.mean), f3 = load_f32(at[3], how.factor), b3 = load_f32(at[3], how.beta);
      for (int64_t i = 0; i < block.x.rows; ++i) {
        const auto y = [x = row_of(block.x, i)](Whole place, V mean, V factor, V beta)
                           NORMCHECK_BODY { return hn::MulAdd(hn::Sub(Access::load(place, x), mean), factor, beta); };
        store_four<kType>(y(at[0], m0, f0, b0), y(at[1], m1, f1, b1), y(at[2], m2, f2, b2), y(at[3], m3, f3, b3),
                          row_of(block.out, i) + col, {});
      }
    }
  }

  static void normalize(const ChannelBlock& block, const ChannelWeights& how) {
    if constexpr (kInColumns && kIsTuned) {
      const size_t n = block.x.cols;
      if (!how.silu && !block.stream && n <= kWidestInStrips && n % (4 * hn::Lanes(Floats())) == 0)
        return normalize_in_strips(block, how);
    }
    const auto y = [](const auto& line, auto at) NORMCHECK_BODY { return line.y(at); };
    how.silu ? write_all<true>(block, how, y) : write_all<false>(block, how, y);
  }

  static void gradient(const ChannelBlock& block, const ChannelWeights& how) {
    const auto dx = [](const auto& line, auto at) NORMCHECK_BODY {
      const V xhat = line.xhat(at);
      const V g = hn::MulSub(line.g(at, xhat), line.get(at, line.gain), line.get(at, line.c1));
      return hn::Mul(hn::NegMulAdd(xhat, line.get(at, line.c2), g), line.get(at, line.rstd));
    };
    how.silu ? write_all<true>(block, how, dx) : write_all<false>(block, how, dx);
  }

  static constexpr ChannelRoutines kRoutines = {deviations, gradient_sums, normalize, gradient};
};

}  // namespace impls::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
