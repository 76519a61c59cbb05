#pragma once

#include "harness/judge/stored.h"
#include "harness/run/call/buffer.h"

namespace normcheck {

// A matrix as a kernel gets it under the option `layout`: a copy whose elements lie in another order, or apart.
class StridedCopy {
 public:
  // `stored` must outlive it.
  StridedCopy(const Stored& stored, const Problem& problem, std::byte filler);

  [[nodiscard]] const Buffer& buffer() const { return buffer_; }
  [[nodiscard]] const Shape& strides() const { return strides_; }
  // These copy the elements from the rows, and back to them.
  void scatter() const;
  // Returns whether all else is still filler.
  [[nodiscard]] bool gather() const;

 private:
  template <class Visit>
  void for_each_element(Visit visit) const;

  const Stored& stored_;
  Shape strides_;
  size_t size_;  // in bytes
  std::byte filler_;
  Buffer buffer_;
};

}  // namespace normcheck
