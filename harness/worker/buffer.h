#pragma once

#include <cstddef>
#include <span>

namespace normcheck {

// Memory for one tensor, apart from the heap, so that a kernel that strays cannot harm the harness. All of it starts as
// `filler`, and so does a fence on either side; beyond those lie pages that cannot be touched.
class Buffer {
 public:
  // The data starts `offset` bytes after a cache line does. Throws std::bad_alloc.
  Buffer(size_t size, size_t offset, std::byte filler);
  Buffer(Buffer&& other) noexcept;
  ~Buffer();

  [[nodiscard]] std::byte* data() const { return data_; }
  // The data with both fences.
  [[nodiscard]] std::span<std::byte> fenced() const;
  [[nodiscard]] bool fences_stand() const;
  [[nodiscard]] bool is_filler(const std::byte* begin, const std::byte* end) const;

 private:
  std::span<std::byte> pages_;
  std::byte* data_;
  size_t size_;
  std::byte filler_;
};

}  // namespace normcheck
