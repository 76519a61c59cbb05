// The loops of softmax and its gradient.
#if defined(NORMCHECK_CPU_SOFTMAX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NORMCHECK_CPU_SOFTMAX_INL_H
#undef NORMCHECK_CPU_SOFTMAX_INL_H
#else
#define NORMCHECK_CPU_SOFTMAX_INL_H
#endif

#include "cpu/rows/fused/access-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impls::cpu::HWY_NAMESPACE {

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

}  // namespace impls::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
