#include "harness/run/timing/copy.h"

#include <cstring>

namespace normcheck {

// Less than this is copied sooner than a thread wakes.
constexpr size_t kLeastPart = 256 << 10;

int64_t bytes_moved(const Case& test_case) {
  int64_t bytes = 0;
  for (const Tensor& tensor : test_case.tensors()) bytes += tensor.rows * tensor.cols * tensor.format->bytes;
  return bytes;
}

PlainCopy::PlainCopy(int64_t bytes_moved, int threads)
    : size_(bytes_moved / 2),
      parts_(std::clamp<size_t>(size_ / kLeastPart, 1, threads)),
      from_({1, size_, size_}, std::byte{1}),
      to_({1, size_, size_}, std::byte{2}),
      barrier_(static_cast<std::ptrdiff_t>(parts_)) {
  // Pages that were never written would all be one page of zeros.
  std::memset(from_.data(), 1, size_);
  std::memset(to_.data(), 2, size_);
  for (size_t part = 1; part < parts_; ++part) {
    helpers_.emplace_back([this, part] {
      for (barrier_.arrive_and_wait(); !ended_; barrier_.arrive_and_wait()) copy_part(part);
    });
  }
}

PlainCopy::~PlainCopy() {
  ended_ = true;
  barrier_.arrive_and_wait();
}

void PlainCopy::run() {
  if (parts_ > 1) barrier_.arrive_and_wait();
  copy_part(0);
}

void PlainCopy::copy_part(size_t part) {
  const size_t begin = size_ * part / parts_;
  std::memcpy(to_.data() + begin, from_.data() + begin, size_ * (part + 1) / parts_ - begin);
  if (parts_ > 1) barrier_.arrive_and_wait();
}

}  // namespace normcheck
