#include "reference/execute/block.h"

#include <cstring>

#include "support/vectorized.h"

namespace normcheck::formula {
namespace {

// Whole cache lines, and a few more, so that the planes of an element fall into different sets of the cache.
int64_t pitch_for(int64_t volume) { return (volume + 7) / 8 * 8 + (volume < 256 ? 0 : 24); }

std::shared_ptr<void> allocate(int64_t doubles) {
  constexpr std::align_val_t kLine{64};
  return {::operator new(doubles * sizeof(double), kLine), [](void* memory) { ::operator delete(memory, kLine); }};
}

Block dense_block(std::shared_ptr<void> memory, const Box& box, int planes) {
  const Run run{static_cast<double*>(memory.get()), pitch_for(box.volume()), planes};
  return {std::move(memory), run, box, dense_strides(box.size)};
}

NORMCHECK_VECTORIZED void copy_plane(const Runs<2>& runs, const double* from, double* to) {
  const int64_t length = runs.length();
  const auto [from_step, to_step] = runs.steps();
  runs.each([=](Runs<2>::Offsets at) {
    const double* source = from + at[0];
    double* __restrict target = to + at[1];
    if (to_step == 1 && from_step == 1) {
      for (int64_t i = 0; i < length; ++i) target[i] = source[i];
    } else if (to_step == 1 && from_step == 0) {
      std::fill_n(target, length, *source);
    } else {
      for (int64_t i = 0; i < length; ++i) target[i * to_step] = source[i * from_step];
    }
  });
}

// A few columns at a time, so that each line that is read is used whole before the cache drops it.
NORMCHECK_VECTORIZED void copy_transposed(const double* from, int64_t from_pitch, double* __restrict to,
                                          int64_t to_pitch, int64_t rows, int64_t cols) {
  constexpr int64_t kSide = 8;
  int64_t first = 0;
  for (; first + kSide <= cols; first += kSide) {
    for (int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 8
      for (int64_t col = first; col < first + kSide; ++col) to[row * to_pitch + col] = from[col * from_pitch + row];
    }
  }
  for (; first < cols; ++first) {
    for (int64_t row = 0; row < rows; ++row) to[row * to_pitch + first] = from[first * from_pitch + row];
  }
}

// It is one matrix, which `from` has column by column.
bool is_transposed(const Block& from, const Block& to) {
  const size_t rank = to.box.rank();
  return rank >= 2 && to.box.volume() == to.box.size[rank - 2] * to.box.size[rank - 1] && from.strides[rank - 2] == 1 &&
         from.strides[rank - 1] > 1 && to.strides[rank - 1] == 1;
}

}  // namespace

Block Block::part(const Box& inner) const {
  Block block{memory, run, inner, strides};
  for (size_t axis = 0; axis < box.rank(); ++axis)
    block.run.data += (inner.start[axis] - box.start[axis]) * strides[axis];
  return block;
}

bool Block::is_dense() const {
  int64_t due = 1;
  for (size_t axis = box.rank(); axis-- > 0; due *= box.size[axis]) {
    if (box.size[axis] != 1 && strides[axis] != due) return false;
  }
  return true;
}

Block Block::values() const { return {memory, {run.data, run.pitch, 1}, box, strides}; }

void copy(const Block& from, const Block& to) {
  const Runs<2> runs(to.box.size, {&from.strides, &to.strides});
  for (int plane = 0; plane < std::min(from.run.planes, to.run.planes); ++plane) {
    is_transposed(from, to) ? copy_transposed(from.run[plane], from.strides.back(), to.run[plane],
                                              to.strides.rbegin()[1], to.box.size.rbegin()[1], to.box.size.back())
                            : copy_plane(runs, from.run[plane], to.run[plane]);
  }
  clear(to, from.run.planes);
}

void clear(const Block& block, int first_plane) {
  constexpr double kZero = 0;
  if (first_plane >= block.run.planes) return;
  const Extents still(block.box.rank());
  const Runs<2> runs(block.box.size, {&still, &block.strides});
  for (int plane = first_plane; plane < block.run.planes; ++plane) copy_plane(runs, &kZero, block.run[plane]);
}

Block Buffers::fresh(const Box& box, int planes) {
  const int64_t needed = pitch_for(box.volume()) * planes;
  Buffer* best = nullptr;
  for (Buffer& buffer : buffers_) {
    const bool fits = buffer.capacity >= needed && buffer.capacity <= 4 * needed + 1024;
    if (fits && buffer.memory.use_count() == 1 && (best == nullptr || buffer.capacity < best->capacity)) best = &buffer;
  }
  if (best != nullptr) return dense_block(best->memory, box, planes);
  // Boxes that grow, as along a scan, would otherwise leave a buffer of each size behind.
  std::erase_if(buffers_, [=](const Buffer& one) {
    return one.memory.use_count() == 1 && one.capacity < needed && 3 * one.capacity > 2 * needed;
  });
  return dense_block(buffers_.emplace_back(Buffer{allocate(needed), needed}).memory, box, planes);
}

Block Buffers::dense(const Block& block) {
  if (block.is_dense()) return block;
  Block result = fresh(block.box, block.run.planes);
  copy(block, result);
  return result;
}

bool Buffers::is_only_user(const Block& block) const {
  return block.memory.use_count() == 2 && std::ranges::find(buffers_, block.memory, &Buffer::memory) != buffers_.end();
}

Block allocate_block(const Box& box, int planes) {
  return dense_block(allocate(pitch_for(box.volume()) * planes), box, planes);
}

}  // namespace normcheck::formula
