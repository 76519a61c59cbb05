#include "harness/worker/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <map>
#include <new>
#include <utility>

namespace normcheck {
namespace {

constexpr size_t kLine = 64;
constexpr size_t kFence = 256;
constexpr size_t kGuard = 64 << 10;  // a multiple of every page size
constexpr size_t kLargestKept = 4 << 20;

// Fresh pages cost more than most cases do, so small mappings are used again.
std::multimap<size_t, std::byte*>& spare_pages() {
  static std::multimap<size_t, std::byte*> spare;
  return spare;
}

std::span<std::byte> take_pages(size_t least) {
  const size_t size =
      least <= kLargestKept ? std::bit_ceil(std::max(least, kGuard)) : (least + kGuard - 1) / kGuard * kGuard;
  if (const auto spare = spare_pages().extract(size)) return {spare.mapped(), size};
  void* mapping = mmap(nullptr, size + 2 * kGuard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  std::byte* pages = static_cast<std::byte*>(mapping) + kGuard;
  if (mprotect(pages, size, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  madvise(pages, size, MADV_HUGEPAGE);
  return {pages, size};
}

}  // namespace

Buffer::Buffer(size_t size, size_t offset, std::byte filler) : size_(size), filler_(filler) {
  const size_t used = (offset + size + kLine - 1) / kLine * kLine + kFence;
  pages_ = take_pages(kFence + used);
  data_ = pages_.last(used).data() + offset;
  std::fill(data_ - kFence, pages_.data() + pages_.size(), filler);
}

Buffer::Buffer(Buffer&& other) noexcept
    : pages_(std::exchange(other.pages_, {})), data_(other.data_), size_(other.size_), filler_(other.filler_) {}

Buffer::~Buffer() {
  if (pages_.size() > kLargestKept) {
    munmap(pages_.data() - kGuard, pages_.size() + 2 * kGuard);
  } else if (!pages_.empty()) {
    spare_pages().emplace(pages_.size(), pages_.data());
  }
}

std::span<std::byte> Buffer::fenced() const { return {data_ - kFence, pages_.data() + pages_.size()}; }

bool Buffer::is_filler(const std::byte* begin, const std::byte* end) const {
  return std::count(begin, end, filler_) == end - begin;
}

bool Buffer::fences_stand() const {
  return is_filler(data_ - kFence, data_) && is_filler(data_ + size_, pages_.data() + pages_.size());
}

}  // namespace normcheck
