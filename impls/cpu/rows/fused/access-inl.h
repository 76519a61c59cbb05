// How the fused loops read and write a row.
#if defined(NORMCHECK_CPU_ACCESS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NORMCHECK_CPU_ACCESS_INL_H
#undef NORMCHECK_CPU_ACCESS_INL_H
#else
#define NORMCHECK_CPU_ACCESS_INL_H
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
    if (lead != 0) at.template fetch_far<kType>(static_cast<const char*>(row) + lead);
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

}  // namespace impls::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
