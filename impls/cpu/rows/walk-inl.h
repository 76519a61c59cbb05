// Ways to walk a row. A loop's body is written once, and serves whole vectors and the tail alike.
#if defined(NORMCHECK_CPU_WALK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NORMCHECK_CPU_WALK_INL_H
#undef NORMCHECK_CPU_WALK_INL_H
#else
#define NORMCHECK_CPU_WALK_INL_H
#endif

#include <hwy/cache_control.h>

#include <cstring>

#include "cpu/rows/convert-inl.h"

// Follows the parameters of a lambda that is a loop's body. GCC would leave the longer ones as calls.
#undef NORMCHECK_BODY
#define NORMCHECK_BODY HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace impls::cpu::HWY_NAMESPACE {

// A place in a row with a whole vector ahead of it.
struct Whole {
  template <Type kType>
  HWY_INLINE V load(const void* row) const {
    const Raw<kType>* from = static_cast<const Raw<kType>*>(row) + index;
    if constexpr (HWY_TARGET == HWY_SCALAR) {
      return splat(widen<kType>(*from));
    } else {
      return load_vector<kType>(from);
    }
  }

  template <Type kType>
  HWY_INLINE void store(V value, const Output& y) const {
    Raw<kType>* to = static_cast<Raw<kType>*>(y.data) + index;
    if constexpr (HWY_TARGET == HWY_SCALAR) {
      *to = narrow<kType>(hn::GetLane(value), y.narrowing);
    } else {
      store_vector<kType>(value, to, y);
    }
  }

  // Vectors that share a cache line need only one fetch.
  template <Type kType>
  [[nodiscard]] HWY_INLINE bool is_first_in_line() const {
    return turn * hn::Lanes(Floats()) * sizeof(Raw<kType>) % kCacheLine == 0;
  }

  template <Type kType>
  HWY_INLINE void fetch(const void* row) const {
    if (is_first_in_line<kType>()) hwy::Prefetch(static_cast<const Raw<kType>*>(row) + index);
  }

  // Only as far as L2, which has room for more of them under way.
  template <Type kType>
  HWY_INLINE void fetch_far(const void* row) const {
    if (is_first_in_line<kType>()) __builtin_prefetch(static_cast<const Raw<kType>*>(row) + index, 0, 2);
  }

  // On an EPYC with AVX-512 it costs up to 7%.
  template <Type kType>
  HWY_INLINE void fetch_to_store(const Output& y) const {
    if (!NORMCHECK_HAS_AVX512 && !y.stream) fetch<kType>(static_cast<const char*>(y.data) + kStoreLead);
  }

  static HWY_INLINE V keep(V value, float /*otherwise*/ = 0) { return value; }

  // In a step of four vectors, the one whose turn that is.
  [[nodiscard]] HWY_INLINE Whole operator[](size_t turn) const { return {index + turn * hn::Lanes(Floats()), turn}; }

  size_t index;
  size_t turn = 0;
};

// The last `count` elements. They pass through a buffer, so nothing beyond the row is touched.
struct Tail {
  template <Type kType>
  HWY_INLINE V load(const void* row) const {
    const Raw<kType>* from = static_cast<const Raw<kType>*>(row) + index;
    std::array<Raw<kType>, hn::MaxLanes(Floats())> buffer{};
#if HWY_MEM_OPS_MIGHT_FAULT
    std::memcpy(buffer.data(), from, count * sizeof *from);
#else
    const Tag<Raw<kType> > raw;
    hn::StoreU(hn::MaskedLoad(hn::FirstN(raw, count), raw, from), raw, buffer.data());
#endif
    return Whole{0}.load<kType>(buffer.data());
  }

  template <Type kType>
  HWY_INLINE void store(V value, const Output& y) const {
    std::array<Raw<kType>, hn::MaxLanes(Floats())> buffer;
    Whole{0}.store<kType>(value, {buffer.data(), y.narrowing});
    Raw<kType>* to = static_cast<Raw<kType>*>(y.data) + index;
#if HWY_MEM_OPS_MIGHT_FAULT
    std::memcpy(to, buffer.data(), count * sizeof *to);
#else
    const Tag<Raw<kType> > raw;
    hn::BlendedStore(hn::LoadU(raw, buffer.data()), hn::FirstN(raw, count), raw, to);
#endif
  }

  template <Type kType>
  HWY_INLINE void fetch(const void* /*row*/) const {}
  template <Type kType>
  HWY_INLINE void fetch_to_store(const Output& /*y*/) const {}
  template <Type kType>
  HWY_INLINE void fetch_far(const void* row) const {
    Whole{index}.fetch_far<kType>(row);
  }

  // Replaces the lanes beyond the row.
  [[nodiscard]] HWY_INLINE V keep(V value, float otherwise = 0) const {
    return hn::IfThenElse(hn::FirstN(Floats(), count), value, splat(otherwise));
  }

  size_t index;
  size_t count;
};

template <class Body>
HWY_INLINE void walk(size_t begin, size_t end, Body body) {
  const size_t lanes = hn::Lanes(Floats());
  size_t i = begin;
  for (; i + lanes <= end; i += lanes) body(Whole{i});
  if constexpr (HWY_TARGET != HWY_SCALAR) {
    if (i < end) body(Tail{i, end - i});
  }
}

// Stores value(at) in a row.
template <Type kType, class Value>
struct Writer {
  HWY_INLINE void one(auto at) const { at.template store<kType>(value(at), y); }
  HWY_INLINE void four(Whole at) const {
    store_four<kType>(value(at[0]), value(at[1]), value(at[2]), value(at[3]),
                      static_cast<Raw<kType>*>(y.data) + at.index, y);
  }

  Output y;
  Value value;
};

HWY_INLINE size_t bytes_to_line(const void* place) { return -reinterpret_cast<uintptr_t>(place) % kCacheLine; }

// For a walk from the start of the row, which can stream only if that is the start of a cache line.
HWY_INLINE Output from_start(Output y) { return {y.data, y.narrowing, y.stream && bytes_to_line(y.data) == 0}; }

template <Type kType, class Value>
HWY_INLINE Writer<kType, Value> writer(Output y, Value value) {
  return {from_start(y), value};
}

// Writes only if there is a place to write to.
template <Type kType, class Value>
struct OptionalWriter : Writer<kType, Value> {
  HWY_INLINE void one(auto at) const {
    if (this->y.data != nullptr) Writer<kType, Value>::one(at);
  }
  HWY_INLINE void four(Whole at) const {
    if (this->y.data != nullptr) Writer<kType, Value>::four(at);
  }
};

struct NoWriter {
  HWY_INLINE void one(auto /*at*/) const {}
  HWY_INLINE void four(Whole /*at*/) const {}
};

template <Type kType, class Value>
HWY_INLINE void write(size_t n, Output y, Value value) {
  const size_t step = 4 * hn::Lanes(Floats());
  // Streaming starts at a cache line, so what lies before the first is a short row of its own.
  const size_t head = y.stream ? std::min(n, bytes_to_line(y.data) / sizeof(Raw<kType>)) : 0;
  for (size_t i = 0, end = 0; i < n; i = end) {
    end = i < head ? head : n;
    const Writer<kType, Value> out{{y.data, y.narrowing, y.stream && i >= head}, value};
    for (; i + step <= end; i += step) out.four(Whole{i});
    walk(i, end, [&](auto at) NORMCHECK_BODY { out.one(at); });
  }
}

HWY_INLINE float total(V a, V b, V c, V d) {
  return hn::GetLane(hn::SumOfLanes(Floats(), hn::Add(hn::Add(a, b), hn::Add(c, d))));
}

HWY_INLINE size_t summed_in_floats() { return 64 * hn::Lanes(Floats()); }

// Two sums at once; add(at, first, second) adds one vector's terms. Blocks are summed in f32 and joined in double, so
// a term passes through at most 16 + 4 additions in its lane, 2 between accumulators and 6 across lanes.
// At each step, `before` and `after` may write a row. A store just before a load can delay it, so `after` is better.
template <class Add, class After = NoWriter, class Before = NoWriter>
HWY_INLINE SumPair sum_pair(size_t n, Add add, After after = {}, Before before = {}) {
  const size_t lanes = hn::Lanes(Floats());
  SumPair sums{};
  for (size_t i = 0; i < n;) {
    const size_t end = std::min(n, i + summed_in_floats());
    V a0 = splat(0), a1 = a0, a2 = a0, a3 = a0, b0 = a0, b1 = a0, b2 = a0, b3 = a0;
    for (; i + 4 * lanes <= end; i += 4 * lanes) {
      const Whole at{i};
      before.four(at);
      add(at[0], a0, b0);
      add(at[1], a1, b1);
      add(at[2], a2, b2);
      add(at[3], a3, b3);
      after.four(at);
    }
    walk(i, end, [&](auto at) NORMCHECK_BODY {
      before.one(at);
      add(at, a0, b0);
      after.one(at);
    });
    sums = {sums.first + total(a0, a1, a2, a3), sums.second + total(b0, b1, b2, b3)};
    i = end;
  }
  return sums;
}

// The largest of value(at), or `least`. A NaN never wins a comparison, so it is passed over.
template <class Value>
HWY_INLINE float largest(size_t begin, size_t end, float least, Value value) {
  const auto raise = [&](auto at, V& max) NORMCHECK_BODY {
    const V next = at.keep(value(at), least);
    // On x86 that is just what Max does.
    max = HWY_ARCH_X86 ? hn::Max(next, max) : hn::IfThenElse(hn::Gt(next, max), next, max);
  };
  const size_t lanes = hn::Lanes(Floats());
  V m0 = splat(least), m1 = m0, m2 = m0, m3 = m0;
  size_t i = begin;
  for (; i + 4 * lanes <= end; i += 4 * lanes) {
    const Whole at{i};
    raise(at[0], m0);
    raise(at[1], m1);
    raise(at[2], m2);
    raise(at[3], m3);
  }
  walk(i, end, [&](auto at) NORMCHECK_BODY { raise(at, m0); });
  return hn::GetLane(hn::MaxOfLanes(Floats(), hn::Max(hn::Max(m0, m1), hn::Max(m2, m3))));
}

}  // namespace impls::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
