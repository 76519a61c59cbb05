// The loops that fused.h declares. Options are tested inside them: beside an exponential such a branch costs little,
// and a copy of each loop for each option would take minutes to compile.
#if defined(NORMCHECK_CPU_FUSED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NORMCHECK_CPU_FUSED_INL_H
#undef NORMCHECK_CPU_FUSED_INL_H
#else
#define NORMCHECK_CPU_FUSED_INL_H
#endif

#include "cpu/rows/functions-inl.h"
#include "cpu/rows/walk-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impls::cpu::HWY_NAMESPACE {

template <Type kType>
struct RowAccess {
  static HWY_INLINE V load(auto at, const void* row) { return at.template load<kType>(row); }
  static HWY_INLINE V load_f32(auto at, const float* row) { return at.template load<Type::f32>(row); }

  static HWY_INLINE void store(auto at, V value, const Output& y) {
    if (!y.stream) at.template fetch<kType>(static_cast<const char*>(y.data) + kStoreLead);
    at.template store<kType>(value, y);
  }

  static HWY_INLINE V load_and_fetch(auto at, const void* row, size_t lead) {
    at.template fetch_far<kType>(static_cast<const char*>(row) + lead);
    return load(at, row);
  }
};

template <Type kType>
struct FusedLoops : RowAccess<kType> {
  using RowAccess<kType>::load, RowAccess<kType>::load_f32, RowAccess<kType>::store, RowAccess<kType>::load_and_fetch;

  static HWY_INLINE Pending pending_from_start(const Pending& pending) {
    return {pending.values, pending.factor, pending.gain, from_start(pending.y)};
  }

  static HWY_INLINE void hand_over(auto at, V next, const Pending& pending) {
    if (pending.y.data != nullptr) {
      const V value = hn::Mul(load_f32(at, pending.values), splat(pending.factor));
      store(at, pending.gain != nullptr ? hn::Mul(value, load_f32(at, pending.gain)) : value, pending.y);
    }
    at.template store<Type::f32>(next, {pending.values});
  }

  static float maximum(const MaskedRow& row, size_t n) {
    // The scale is positive, so it keeps the order.
    if (row.mask == nullptr)
      return row.scale * largest(0, n, -INFINITY, [=](auto at) NORMCHECK_BODY { return load(at, row.x); });
    return largest(0, n, -INFINITY, [=](auto at) NORMCHECK_BODY {
      return hn::MulAdd(load(at, row.x), splat(row.scale), load(at, row.mask));
    });
  }

  static double exponentials(const MaskedRow& row, size_t n, float max, const Pending& pending) {
    const bool is_plain = row.mask == nullptr && row.scale == 1;
    const auto add = [=, pending = pending_from_start(pending)](auto at, V& sum, V&) NORMCHECK_BODY {
      V logit = load_and_fetch(at, row.x, row.lead);
      if (!is_plain) {
        const V mask = row.mask != nullptr ? load_and_fetch(at, row.mask, row.lead) : splat(0);
        logit = hn::MulAdd(logit, splat(row.scale), mask);
      }
      const V power = exp_up_to_one(hn::Sub(logit, splat(max)));
      hand_over(at, power, pending);
      sum = hn::Add(sum, at.keep(power));
    };
    return sum_pair_rolled(n, add).first;
  }

  static double dot(const void* a, const void* b, size_t n) {
    return sum_pair(n, [=](auto at, V& sum, V&) NORMCHECK_BODY { sum = hn::MulAdd(load(at, a), load(at, b), sum); })
        .first;
  }

  static double squares(const void* x, size_t n) {
    return sum_pair(n, [=](auto at, V& sum, V&) NORMCHECK_BODY { sum = hn::MulAdd(load(at, x), load(at, x), sum); })
        .first;
  }

  static void softmax_gradient(const void* y, const void* dy, size_t n, float dot, float scale, size_t lead,
                               const Output& dx) {
    walk(0, n, [=, dx = from_start(dx)](auto at) NORMCHECK_BODY {
      const V p = load_and_fetch(at, y, lead);
      const V term = hn::Mul(p, load_and_fetch(at, dy, lead));
      store(at, hn::Mul(hn::NegMulAdd(p, splat(dot), term), splat(scale)), dx);
    });
  }

  static HWY_INLINE V opening(auto at, const GatedRow& row) {
    return activate(row.activation, load_and_fetch(at, row.gate, row.lead));
  }

  static void gate(const GatedRow& row, size_t n, float rstd, const float* gain, const Output& y) {
    walk(0, n, [=, y = from_start(y)](auto at) NORMCHECK_BODY {
      V x = load_and_fetch(at, row.x, row.lead);
      if (gain != nullptr) x = hn::Mul(hn::Mul(x, splat(rstd)), load_f32(at, gain));
      store(at, hn::Mul(x, opening(at, row)), y);
    });
  }

  static double gate_and_sum(const GatedRow& row, size_t n, const Pending& pending) {
    const auto add = [=, pending = pending_from_start(pending)](auto at, V& squares, V&) NORMCHECK_BODY {
      const V gated = hn::Mul(load_and_fetch(at, row.x, row.lead), opening(at, row));
      hand_over(at, gated, pending);
      squares = hn::MulAdd(gated, gated, squares);
    };
    return sum_pair_rolled(n, add).first;
  }

  static void gate_gradient(const GatedRow& row, const void* dy, size_t n, const Output& dgate, const Output& dx) {
    walk(0, n, [=, dgate = from_start(dgate), dx = from_start(dx)](auto at) NORMCHECK_BODY {
      const V g = load_and_fetch(at, dy, row.lead);
      V slope = g;
      const V open = activate(row.activation, load_and_fetch(at, row.gate, row.lead), slope);
      store(at, hn::Mul(hn::Mul(g, load_and_fetch(at, row.x, row.lead)), slope), dgate);
      store(at, hn::Mul(g, open), dx);
    });
  }

  static void rotate(const void* x, size_t n, float rstd, const float* gain, const Angles& angles, size_t lead,
                     const Output& y) {
    const auto normalized = [=](auto at, size_t start) NORMCHECK_BODY {
      const V value = load_and_fetch(at, static_cast<const Raw<kType>*>(x) + start, lead);
      return hn::Mul(hn::Mul(value, splat(rstd)), load_f32(at, gain + start));
    };
    if (angles.interleaved) {
      return walk(0, n, [=, y = from_start(y)](auto at) NORMCHECK_BODY {
        const V own = normalized(at, 0);
#if HWY_TARGET == HWY_SCALAR
        const V other = normalized(Whole{at.index ^ 1}, 0);
#else
        const V other = hn::Reverse2(Floats(), own);
#endif
        store(at, hn::MulAdd(own, load_f32(at, angles.cos), hn::Mul(other, load_f32(at, angles.sin))), y);
      });
    }
    const size_t half = n / 2;
    const Output upper = from_start({static_cast<Raw<kType>*>(y.data) + half, {}, from_start(y).stream});
    walk(0, half, [=, lower = Output{y.data, {}, upper.stream}](auto at) NORMCHECK_BODY {
      const V a = normalized(at, 0), b = normalized(at, half);
      const V cos = load_f32(at, angles.cos), sin = load_f32(at, angles.sin);
      store(at, hn::MulSub(a, cos, hn::Mul(b, sin)), lower);
      store(at, hn::MulAdd(b, cos, hn::Mul(a, sin)), upper);
    });
  }
};

template <Type kType, bool kInColumns>
struct ChannelLoops : RowAccess<kType> {
  using RowAccess<kType>::load_f32, RowAccess<kType>::store, RowAccess<kType>::load_and_fetch;

  // One row of a block. A channel's weight is a number here, or else an array along the row.
  struct Line {
    using Weight = std::conditional_t<kInColumns, const float*, float>;

    static HWY_INLINE V get(auto /*at*/, float weight) { return splat(weight); }
    static HWY_INLINE V get(auto at, const float* weights) { return load_f32(at, weights); }

    [[nodiscard]] HWY_INLINE V deviation(auto at) const { return hn::Sub(load_and_fetch(at, x, lead), get(at, mean)); }
    [[nodiscard]] HWY_INLINE V xhat(auto at) const { return hn::Mul(deviation(at), get(at, rstd)); }
    [[nodiscard]] HWY_INLINE V affine(auto at, V xhat) const { return hn::MulAdd(xhat, get(at, gain), get(at, beta)); }

    [[nodiscard]] HWY_INLINE V g(auto at, V xhat) const {
      const V given = load_and_fetch(at, dy, lead);
      if (!silu) return given;
      V slope = given;
      activate(Activation::silu, affine(at, xhat), slope);
      return hn::Mul(given, slope);
    }

    const void* x;
    const void* dy;
    size_t lead;
    Weight mean, rstd, gain, beta, c1, c2;
    bool silu;
  };

  // Calls use(line, index, out) for each row.
  static HWY_INLINE void for_lines(const ChannelBlock& given, const ChannelWeights& weights, auto use) {
    const ChannelBlock block = given;  // which no store can change
    const ChannelWeights how = weights;
    for (int64_t i = 0; i < block.x.rows; ++i) {
      const auto row = [i](const View& view) { return static_cast<Raw<kType>*>(view.data) + i * view.stride; };
      const auto of = [i](const float* values) {
        if constexpr (kInColumns) {
          return values;
        } else {
          return values[i];
        }
      };
      use(Line{row(block.x), row(block.dy), block.lead, of(how.mean), of(how.rstd), of(how.gain), of(how.beta),
               of(how.c1), of(how.c2), how.silu},
          i, from_start({row(block.out), {}, block.stream}));
    }
  }

  // Adds a and a b to the sums, where terms(line, at, b) gives a and sets b.
  template <bool kUnrolled>
  static HWY_INLINE void add_up(const ChannelBlock& block, const ChannelWeights& how, float* first, float* second,
                                auto terms) {
    for_lines(block, how, [=, n = block.x.cols](const Line& line, int64_t i, Output /*out*/) NORMCHECK_BODY {
      const auto add = [&](auto at, V& sum, V& products) NORMCHECK_BODY {
        V b = sum;
        const V a = at.keep(terms(line, at, b));
        sum = hn::Add(sum, a);
        products = hn::MulAdd(a, at.keep(b), products);
      };
      if constexpr (kInColumns) {
        walk(0, n, [&](auto at) NORMCHECK_BODY {
          V sum = load_f32(at, first), products = load_f32(at, second);
          add(at, sum, products);
          at.template store<Type::f32>(sum, {first});
          at.template store<Type::f32>(products, {second});
        });
      } else {
        SumPair sums;
        if constexpr (kUnrolled) {
          sums = sum_pair(n, add);
        } else {
          sums = sum_pair_rolled(n, add);
        }
        first[i] += static_cast<float>(sums.first);
        second[i] += static_cast<float>(sums.second);
      }
    });
  }

  static HWY_INLINE void write_all(const ChannelBlock& block, const ChannelWeights& how, auto value) {
    for_lines(block, how, [=, n = block.x.cols](const Line& line, int64_t /*i*/, Output out) NORMCHECK_BODY {
      walk(0, n, [&](auto at) NORMCHECK_BODY { store(at, value(line, at), out); });
    });
  }

  static void deviations(const ChannelBlock& block, const ChannelWeights& how, float* first, float* second) {
    add_up<true>(block, how, first, second,
                 [](const Line& line, auto at, V& same) NORMCHECK_BODY { return same = line.deviation(at); });
  }

  static void gradient_sums(const ChannelBlock& block, const ChannelWeights& how, float* first, float* second) {
    add_up<false>(block, how, first, second, [](const Line& line, auto at, V& xhat) NORMCHECK_BODY {
      xhat = line.xhat(at);
      return line.g(at, xhat);
    });
  }

  static void normalize(const ChannelBlock& block, const ChannelWeights& how) {
    write_all(block, how, [](const Line& line, auto at) NORMCHECK_BODY {
      const V y = line.affine(at, line.xhat(at));
      return line.silu ? activate(Activation::silu, y) : y;
    });
  }

  static void gradient(const ChannelBlock& block, const ChannelWeights& how) {
    write_all(block, how, [](const Line& line, auto at) NORMCHECK_BODY {
      const V xhat = line.xhat(at);
      const V g = hn::MulSub(line.g(at, xhat), Line::get(at, line.gain), Line::get(at, line.c1));
      return hn::Mul(hn::NegMulAdd(xhat, Line::get(at, line.c2), g), Line::get(at, line.rstd));
    });
  }

  static constexpr ChannelRoutines kRoutines = {deviations, gradient_sums, normalize, gradient};
};

template <Type kType, class L = FusedLoops<kType>>
inline constexpr FusedRoutines kFusedRoutines = {L::dot,
                                                 L::squares,
                                                 L::maximum,
                                                 L::exponentials,
                                                 L::softmax_gradient,
                                                 L::gate,
                                                 L::gate_and_sum,
                                                 L::gate_gradient,
                                                 L::rotate,
                                                 ChannelLoops<kType, false>::kRoutines,
                                                 ChannelLoops<kType, true>::kRoutines};

inline constexpr FusedTable kFusedLoops = {
    {kFusedRoutines<Type::f32>, kFusedRoutines<Type::bf16>, kFusedRoutines<Type::f16>}};

}  // namespace impls::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
