#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

namespace normcheck {

// The end of a tensor that has no fence, but lies within a cache line of pages that cannot be touched, so that even a
// read beyond it shows.
enum class Flush { none, start, end };

// In bytes.
struct Layout {
  [[nodiscard]] size_t span() const { return rows == 0 ? 0 : (rows - 1) * pitch + row_bytes; }
  // Rows that lie this far apart get pages of their own, with none between them.
  [[nodiscard]] bool is_sparse() const { return rows > 1 && pitch - row_bytes >= size_t{1} << 20; }
  // The memory that it takes, about.
  [[nodiscard]] double touched() const;

  size_t rows;
  size_t row_bytes;
  size_t pitch;
  size_t offset = 0;  // from the start of a cache line
  Flush flush = Flush::none;
};

// Memory for one tensor, apart from the heap, so that a kernel that strays cannot harm the harness. The rows are for
// the owner to fill. Between them, and in a fence on either side, is `filler`; beyond lie pages that cannot be touched.
class Buffer {
 public:
  // Throws std::bad_alloc.
  Buffer(const Layout& layout, std::byte filler);
  Buffer(Buffer&& other) noexcept;
  ~Buffer();

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::byte filler() const { return filler_; }
  [[nodiscard]] Flush flush() const { return layout_.is_sparse() ? Flush::none : layout_.flush; }
  [[nodiscard]] size_t span() const { return layout_.span(); }
  // The data with its fences: one part, or one for each row if it is sparse.
  [[nodiscard]] const std::vector<std::span<std::byte>>& fenced() const { return parts_; }
  // All but the rows is still filler.
  [[nodiscard]] bool fences_stand() const;

 private:
  void lay_out_dense();
  void lay_out_sparse();
  // With each stretch of the parts that is no row.
  void for_each_fence(const std::function<void(std::span<std::byte>)>& use) const;

  Layout layout_;
  std::byte filler_;
  std::span<std::byte> mapping_;  // with its guards
  std::vector<std::span<std::byte>> parts_;
  std::byte* data_ = nullptr;
};

enum class FaultPlace { elsewhere, beside_a_tensor, far_before_a_tensor };

// Of an address that could not be touched. A signal handler may call it.
FaultPlace locate_fault(const void* address);

}  // namespace normcheck
