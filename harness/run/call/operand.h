#pragma once

#include "harness/cases/case.h"
#include "harness/judge/digest.h"
#include "harness/judge/stored.h"
#include "harness/run/call/buffer.h"

namespace normcheck {

// A tensor in memory, laid out as the case's pad, out_pad and misalign say. An output starts poisoned, unless it is
// accumulated.
class Operand {
 public:
  Operand(const Tensor& tensor, const Problem& problem, bool accumulated = false, Flush flush = Flush::none);

  static Layout layout_of(const Tensor& tensor, const Problem& problem, Flush flush = Flush::none);

  [[nodiscard]] const Stored& stored() const { return stored_; }
  [[nodiscard]] const Buffer& buffer() const { return buffer_; }
  // Nothing was written before it, after it or between its rows.
  [[nodiscard]] bool is_contained() const { return buffer_.fences_stand(); }
  // Of an input, as it was laid.
  [[nodiscard]] bool is_unchanged() const { return stored_.digest() == digest_.text(); }
  // Puts an output back as it was before any call.
  void reset();
  // Gives an input its next row. It is hashed here, while it is in the cache.
  void lay_row(int64_t row, const std::byte* codes);
  // Takes the values of rows of the other, from `first` on.
  void copy_rows(const Stored& other, int64_t first = 0);

 private:
  Buffer buffer_;
  Stored stored_;
  Digest digest_;
};

// The inputs of a case, in memory. `tensors` must outlive them.
std::vector<Operand> make_inputs(const Case& test_case, const Tensors& tensors, Flush flush = Flush::none);

}  // namespace normcheck
