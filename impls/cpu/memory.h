#pragma once

#include <hwy/aligned_allocator.h>
#include <unistd.h>

#include "common/call.h"
#include "cpu/rows/routines.h"

namespace impls::cpu {

// A matrix of the kernel's own, with each row on a cache line.
class Scratch {
 public:
  Scratch(int64_t rows, int64_t cols, Type type = Type::f32)
      : view{nullptr, type, rows, cols, in_lines(cols)},
        bytes_(hwy::AllocateAligned<uint8_t>(std::max<size_t>(rows * view.stride * bytes_of(type), 1))) {
    if (!bytes_) throw std::bad_alloc();
    view.data = bytes_.get();
  }

  float* operator[](int64_t row) const { return view.row<float>(row); }

  View view;

 private:
  hwy::AlignedFreeUniquePtr<uint8_t[]> bytes_;  // NOLINT(modernize-avoid-c-arrays)
};

// An output matrix. One too large for the cache gets non-temporal stores, which saves reading each line first.
class Destination {
 public:
  explicit Destination(const View& view, Narrowing narrowing = {})
      : view(view),
        narrowing_(narrowing),
        pitch_(view.stride * bytes_of(view.type)),
        streams_(static_cast<int64_t>(view.rows * view.cols * bytes_of(view.type)) >= half_cache()) {}

  Output operator[](int64_t row) const { return {static_cast<char*>(view.data) + row * pitch_, narrowing_, streams_}; }

  [[nodiscard]] Output at(int64_t row, int64_t col) const { return {view.at(row, col), narrowing_, streams_}; }
  [[nodiscard]] bool streams() const { return streams_; }
  // How far to fetch the inputs ahead. From the cache the processor does better alone, by up to a fifth.
  [[nodiscard]] size_t lead(size_t bytes) const { return streams_ ? bytes : 0; }

  View view;

 private:
  static int64_t half_cache() {
    static const int64_t cache = sysconf(_SC_LEVEL3_CACHE_SIZE);
    return std::clamp<int64_t>(cache / 2, 4 << 20, 16 << 20);
  }

  Narrowing narrowing_;
  size_t pitch_;
  bool streams_;
};

// The row after `row`, or at the end the same again.
inline const void* next_row(const View& view, int64_t row) { return view.row(std::min(row + 1, view.rows - 1)); }

inline View part_of(const View& view, int64_t first, int64_t rows) {
  return {view.row(first), view.type, rows, view.cols, view.stride};
}

// One of the runs of `n` elements into which a tensor's rows divide, or nothing if there is no tensor.
inline View run_of(const View& view, int64_t index, int64_t n) {
  return view ? View{view.at(index * n / view.cols, index * n % view.cols), view.type, 1, n, n} : View{};
}

// A row as floats: itself, or converted into `spare`.
inline const float* as_floats(const Routines& routines, const void* row, Type type, int64_t cols, float* spare) {
  if (type == Type::f32) return static_cast<const float*>(row);
  routines[type].widen(row, cols, spare);
  return spare;
}

}  // namespace impls::cpu
