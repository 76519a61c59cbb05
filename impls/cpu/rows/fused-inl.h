// The loops that fused.h declares. Only the usual options get a loop of their own, since a copy of each loop for each
// option would take minutes to compile.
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
  static HWY_INLINE Raw<kType>* row_of(const View& view, int64_t row) {
    return static_cast<Raw<kType>*>(view.data) + row * view.stride;
  }

  static HWY_INLINE void store(auto at, V value, const Output& y) {
    at.template fetch_to_store<kType>(y);
    at.template store<kType>(value, y);
  }

  static HWY_INLINE void write_row(size_t n, const Output& y, auto value) {
    if constexpr (kIsTuned) {
      write<kType>(n, y, [=](auto at) NORMCHECK_BODY {
        at.template fetch_to_store<kType>(y);
        return value(at);
      });
    } else {
      walk(0, n, [=, y = from_start(y)](auto at) NORMCHECK_BODY { store(at, value(at), y); });
    }
  }

  static HWY_INLINE V load_and_fetch(auto at, const void* row, size_t lead) {
    at.template fetch_far<kType>(static_cast<const char*>(row) + lead);
    return load(at, row);
  }

  // The writer of a pending row. scaled(at, value) may apply its gain.
  static HWY_INLINE auto writer_of(const Pending& pending, auto scaled) {
    const auto value = [=, values = pending.values, factor = pending.factor, y = pending.y](auto at) NORMCHECK_BODY {
      at.template fetch_to_store<kType>(y);
      return scaled(at, hn::Mul(load_f32(at, values), splat(factor)));
    };
    return OptionalWriter<kType, decltype(value)>{{from_start(pending.y), value}};
  }
};

template <Type kType>
struct SoftmaxLoops : RowAccess<kType> {
  using Access = RowAccess<kType>;
  using Access::load, Access::load_and_fetch, Access::write_row, Access::writer_of;

  static double dot(const void* a, const void* b, size_t n) {
    return sum_pair(n, [=](auto at, V& sum, V&) NORMCHECK_BODY { sum = hn::MulAdd(load(at, a), load(at, b), sum); })
        .first;
  }

  static float maximum(const MaskedRow& row, size_t n) {
    // The scale is positive, so it keeps the order.
    if (row.mask == nullptr)
      return row.scale * largest(0, n, -INFINITY, [=](auto at) NORMCHECK_BODY { return load(at, row.x); });
    return largest(0, n, -INFINITY, [=](auto at) NORMCHECK_BODY {
      return hn::MulAdd(load(at, row.x), splat(row.scale), load(at, row.mask));
    });
  }

  // Calls use(power), where power(at) gives exp(row - max) and leaves it in `powers`.
  static HWY_INLINE SumPair with_powers(const MaskedRow& row, float max, float* powers, auto use) {
    const auto with = [&](auto is_plain) NORMCHECK_BODY {
      return use([=](auto at) NORMCHECK_BODY {
        V logit = load_and_fetch(at, row.x, row.lead);
        if (!is_plain) {
          const V mask = row.mask != nullptr ? load_and_fetch(at, row.mask, row.lead) : splat(0);
          logit = hn::MulAdd(logit, splat(row.scale), mask);
        }
        const V power = at.keep(exp_up_to_one(hn::Sub(logit, splat(max))));
        at.template store<Type::f32>(power, {powers});
        return power;
      });
    };
    if constexpr (kIsTuned) {
      if (row.mask == nullptr && row.scale == 1) return with(std::true_type());
    }
    return with(std::false_type());
  }

  static double exponentials(const MaskedRow& row, size_t n, float max, const Pending& pending) {
    const auto earlier = writer_of(pending, [](auto /*at*/, V value) NORMCHECK_BODY { return value; });
    const auto sum_up = [&](auto power) NORMCHECK_BODY {
      const auto add = [=](auto at, V& sum, V&) NORMCHECK_BODY { sum = hn::Add(sum, power(at)); };
      return sum_pair(n, add, NoWriter(), earlier);
    };
    return with_powers(row, max, pending.values, sum_up).first;
  }

  static SumPair exponentials_and_dot(const MaskedRow& row, size_t n, float max, const void* dy, float* powers) {
    return with_powers(row, max, powers, [=, lead = row.lead](auto power) NORMCHECK_BODY {
      return sum_pair(n, [=](auto at, V& sum, V& dot) NORMCHECK_BODY {
        const V term = power(at);
        sum = hn::Add(sum, term);
        dot = hn::MulAdd(term, load_and_fetch(at, dy, lead), dot);
      });
    });
  }

  template <Type kOfY>
  static void gradient(const void* y, const void* dy, size_t n, float dot, float scale, size_t lead, const Output& dx) {
    write_row(n, dx, [=](auto at) NORMCHECK_BODY {
      const V p = RowAccess<kOfY>::load_and_fetch(at, y, lead);
      const V term = hn::Mul(p, load_and_fetch(at, dy, lead));
      return hn::Mul(hn::NegMulAdd(p, splat(dot), term), splat(scale));
    });
  }
};

template <Type kType>
struct GateLoops : RowAccess<kType> {
  using Access = RowAccess<kType>;
  using Access::load_f32, Access::load_and_fetch, Access::row_of, Access::store, Access::write_row, Access::writer_of;

  static HWY_INLINE V gated(auto at, Activation kind, const GatedRow& row) {
    return hn::Mul(load_and_fetch(at, row.x, row.lead), activate(kind, load_and_fetch(at, row.gate, row.lead)));
  }

  static void gate(const GatedRow& row, size_t n, const Output& y) {
    with_activation(row.activation, [&](auto kind) NORMCHECK_BODY {
      write_row(n, y, [=](auto at) NORMCHECK_BODY { return gated(at, kind, row); });
    });
  }

  static void normalize_and_gate(const RmsBlock& block, Activation activation, const View& gates) {
    with_activation(activation, [=](auto kind) NORMCHECK_BODY {
      for (int64_t i = 0; i < block.x.rows; ++i) {
        const void* x = row_of(block.x, i);
        const void* gate = row_of(gates, i);
        write_row(block.x.cols, {row_of(block.out, i), {}, block.stream},
                  [=, rstd = block.rstds[i], gain = block.gain, lead = block.lead](auto at) NORMCHECK_BODY {
                    const V y = hn::Mul(hn::Mul(load_and_fetch(at, x, lead), splat(rstd)), load_f32(at, gain));
                    return hn::Mul(y, activate(kind, load_and_fetch(at, gate, lead)));
                  });
      }
    });
  }

  static double gate_and_sum(const GatedRow& row, size_t n, const Pending& pending) {
    const auto earlier = writer_of(
        pending, [gain = pending.gain](auto at, V value) NORMCHECK_BODY { return hn::Mul(value, load_f32(at, gain)); });
    return with_activation(row.activation, [&](auto kind) NORMCHECK_BODY {
      const auto add = [=, values = pending.values](auto at, V& squares, V&) NORMCHECK_BODY {
        const V value = gated(at, kind, row);
        at.template store<Type::f32>(value, {values});
        squares = hn::MulAdd(value, value, squares);
      };
      return sum_pair(n, add, NoWriter(), earlier).first;
    });
  }

  static void gradient(const GatedRow& row, const void* dy, size_t n, const Output& dgate, const Output& dx) {
    with_activation(row.activation, [&](auto kind) NORMCHECK_BODY {
      walk(0, n, [=, dgate = from_start(dgate), dx = from_start(dx)](auto at) NORMCHECK_BODY {
        const V g = load_and_fetch(at, dy, row.lead);
        V slope = g;
        const V open = activate(kind, load_and_fetch(at, row.gate, row.lead), slope);
        store(at, hn::Mul(hn::Mul(g, load_and_fetch(at, row.x, row.lead)), slope), dgate);
        store(at, hn::Mul(g, open), dx);
      });
    });
  }
};

template <Type kType>
struct HeadLoops : RowAccess<kType> {
  using Access = RowAccess<kType>;
  using Access::load, Access::load_f32, Access::load_and_fetch, Access::row_of, Access::store, Access::write_row;

  static void rstds(const View& x, double eps, float* rstds) {
    std::array<double, RmsBlock::kTallest> sums;
    for (int64_t i = 0; i < x.rows; ++i) {
      sums[i] = sum_pair(x.cols, [row = row_of(x, i)](auto at, V& sum, V&) NORMCHECK_BODY {
                  const V value = load(at, row);
                  sum = hn::MulAdd(value, value, sum);
                }).first;
    }
    const double share = 1 / static_cast<double>(x.cols);
    for (int64_t i = 0; i < x.rows; ++i) rstds[i] = static_cast<float>(1 / std::sqrt(sums[i] * share + eps));
  }

  // Turns each pair of value(at, start), and calls use(at, start, turned). A row is taken from `start` on.
  static HWY_INLINE void turn(size_t n, const Angles& angles, auto value, auto use) {
    if (angles.interleaved) {
      return walk(0, n, [&](auto at) NORMCHECK_BODY {
        const V own = value(at, 0);
#if HWY_TARGET == HWY_SCALAR
        const V other = value(Whole{at.index ^ 1}, 0);
#else
        const V other = hn::Reverse2(Floats(), own);
#endif
        use(at, 0, hn::MulAdd(own, load_f32(at, angles.cos), hn::Mul(other, load_f32(at, angles.sin))));
      });
    }
    walk(0, n / 2, [&](auto at) NORMCHECK_BODY {
      const V a = value(at, 0), b = value(at, n / 2);
      const V cos = load_f32(at, angles.cos), sin = load_f32(at, angles.sin);
      use(at, 0, hn::MulSub(a, cos, hn::Mul(b, sin)));
      use(at, n / 2, hn::MulAdd(b, cos, hn::Mul(a, sin)));
    });
  }

  static void rotate(const RmsBlock& given, const Angles& given_angles) {
    const RmsBlock block = given;  // which no store can change
    const Angles angles = given_angles;
    const size_t n = block.x.cols;
    for (int64_t i = 0; i < block.x.rows; ++i) {
      const Raw<kType>* x = row_of(block.x, i);
      Raw<kType>* y = row_of(block.out, i);
      const bool stream = block.stream && bytes_to_line(y) == 0 && bytes_to_line(y + n / 2) == 0;
      const auto normalized = [&, rstd = block.rstds[i]](auto at, size_t start) NORMCHECK_BODY {
        const V value = load_and_fetch(at, x + start, block.lead);
        return hn::Mul(hn::Mul(value, splat(rstd)), load_f32(at, block.gain + start));
      };
      turn(n, angles, normalized,
           [&](auto at, size_t start, V turned) NORMCHECK_BODY { store(at, turned, {y + start, {}, stream}); });
    }
  }

  static void rotate_gradient(const RmsBlock& given, const Angles& given_back, const View& dys, float* dgammas,
                              float* spare) {
    const RmsBlock block = given;
    const Angles back = given_back;
    const size_t n = block.x.cols;
    const size_t pitch = in_lines(n);
    const auto xhat = [&](auto at, int64_t i) NORMCHECK_BODY {
      return hn::Mul(load_and_fetch(at, row_of(block.x, i), block.lead), splat(block.rstds[i]));
    };
    // All rows are summed before any is written, so that none waits for its own sum.
    std::array<float, RmsBlock::kTallest> means;
    for (int64_t i = 0; i < block.x.rows; ++i) {
      float* g = spare + i * pitch;
      turn(
          n, back,
          [&, dy = row_of(dys, i)](auto at, size_t start)
              NORMCHECK_BODY { return load_and_fetch(at, dy + start, block.lead); },
          [&](auto at, size_t start, V turned) NORMCHECK_BODY { at.template store<Type::f32>(turned, {g + start}); });
      const auto add = [&, dgamma = dgammas + i * n](auto at, V& sum, V&) NORMCHECK_BODY {
        const V term = at.keep(hn::Mul(load_f32(at, g), xhat(at, i)));
        at.template store<Type::f32>(hn::Add(load_f32(at, dgamma), term), {dgamma});
        sum = hn::MulAdd(term, load_f32(at, block.gain), sum);
      };
      means[i] = static_cast<float>(sum_pair(n, add).first / static_cast<double>(n));
    }
    for (int64_t i = 0; i < block.x.rows; ++i) {
      const auto dx = [&, g = spare + i * pitch, mean = means[i], rstd = block.rstds[i]](auto at) NORMCHECK_BODY {
        const V scaled = hn::Mul(load_f32(at, g), load_f32(at, block.gain));
        return hn::Mul(hn::NegMulAdd(xhat(at, i), splat(mean), scaled), splat(rstd));
      };
      write_row(n, {row_of(block.out, i), {}, block.stream}, dx);
    }
  }
};

template <Type kType, bool kInColumns>
struct ChannelLoops : RowAccess<kType> {
  using Access = RowAccess<kType>;
  using Access::load_f32, Access::load_and_fetch, Access::row_of, Access::store, Access::write_row;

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

  static void normalize(const ChannelBlock& block, const ChannelWeights& how) {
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

template <Type kType, class Softmax = SoftmaxLoops<kType>, class Gate = GateLoops<kType>, class Head = HeadLoops<kType>>
inline constexpr FusedRoutines kFusedRoutines = {Softmax::dot,
                                                 Head::rstds,
                                                 Softmax::maximum,
                                                 Softmax::exponentials,
                                                 Softmax::exponentials_and_dot,
                                                 Softmax::template gradient<kType>,
                                                 Softmax::template gradient<Type::f32>,
                                                 Gate::gate,
                                                 Gate::normalize_and_gate,
                                                 Gate::gate_and_sum,
                                                 Gate::gradient,
                                                 Head::rotate,
                                                 Head::rotate_gradient,
                                                 ChannelLoops<kType, false>::kRoutines,
                                                 ChannelLoops<kType, true>::kRoutines};

inline constexpr FusedTable kFusedLoops = {
    {kFusedRoutines<Type::f32>, kFusedRoutines<Type::bf16>, kFusedRoutines<Type::f16>}};

}  // namespace impls::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
