// The loops that multiply by an activation.
#if defined(NORMCHECK_CPU_GATES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NORMCHECK_CPU_GATES_INL_H
#undef NORMCHECK_CPU_GATES_INL_H
#else
#define NORMCHECK_CPU_GATES_INL_H
#endif

#include "cpu/rows/fused/access-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impls::cpu::HWY_NAMESPACE {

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

}  // namespace impls::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
