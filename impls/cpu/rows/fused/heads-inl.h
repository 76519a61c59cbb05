// RMSNorm over many short runs, and the rotation that follows it.
#if defined(NORMCHECK_CPU_HEADS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NORMCHECK_CPU_HEADS_INL_H
#undef NORMCHECK_CPU_HEADS_INL_H
#else
#define NORMCHECK_CPU_HEADS_INL_H
#endif

#include "cpu/rows/fused/access-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impls::cpu::HWY_NAMESPACE {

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

}  // namespace impls::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
