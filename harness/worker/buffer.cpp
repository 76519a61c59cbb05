#include "harness/worker/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <new>
#include <utility>

namespace normcheck {
namespace {

constexpr size_t kLine = 64;
constexpr size_t kFence = 256;
constexpr size_t kGuard = 64 << 10;  // a multiple of every page size
constexpr size_t kLargestKept = 4 << 20;

struct Mappings {
  struct Entry {
    const std::byte* end;
    const std::byte* first_page;
  };

  std::map<const std::byte*, Entry> all;
  // Fresh pages cost more than most cases do, so small mappings are used again.
  std::multimap<size_t, std::byte*> spare;
};

// It outlives the static buffers that use it.
Mappings& mappings() {
  static auto* const only = new Mappings;
  return *only;
}

size_t rounded_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

std::span<std::byte> reserve(size_t size, size_t front_guard) {
  void* start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  const std::span mapping(static_cast<std::byte*>(start), size);
  mappings().all[mapping.data()] = {mapping.data() + size, mapping.data() + front_guard};
  return mapping;
}

void open_pages(std::span<std::byte> pages) {
  if (mprotect(pages.data(), pages.size(), PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
}

}  // namespace

double Layout::touched() const {
  return static_cast<double>(rows) * static_cast<double>(is_sparse() ? row_bytes + 3 * kGuard : pitch);
}

Buffer::Buffer(const Layout& layout, std::byte filler) : layout_(layout), filler_(filler) {
  layout.is_sparse() ? lay_out_sparse() : lay_out_dense();
  for (const std::span<std::byte> part : parts_) std::fill(part.begin(), part.end(), filler);
}

void Buffer::lay_out_dense() {
  const size_t before = layout_.flush == Flush::start ? 0 : kFence;
  const size_t used =
      before + rounded_up(layout_.offset + layout_.span(), kLine) + (layout_.flush == Flush::end ? 0 : kFence);
  const size_t size = used <= kLargestKept ? std::bit_ceil(std::max(used, kGuard)) : rounded_up(used, kGuard);
  if (const auto spare = mappings().spare.extract(size + 2 * kGuard)) {
    mapping_ = {spare.mapped(), spare.key()};
  } else {
    mapping_ = reserve(size + 2 * kGuard, kGuard);
    open_pages(mapping_.subspan(kGuard, size));
    madvise(mapping_.data() + kGuard, size, MADV_HUGEPAGE);
  }
  parts_ = {mapping_.subspan(kGuard + (layout_.flush == Flush::start ? 0 : size - used), used)};
  data_ = parts_[0].data() + before + layout_.offset;
}

// An index that wraps lands as far before the data as it should have after it, so the guard there is that long.
void Buffer::lay_out_sparse() {
  const size_t front = rounded_up(layout_.span(), kGuard) + kGuard;
  mapping_ = reserve(2 * front + 3 * kGuard, front);
  const size_t start = front + kGuard + layout_.offset;
  data_ = mapping_.data() + start;
  for (size_t row = 0; row < layout_.rows; ++row) {
    const size_t begin = (start + row * layout_.pitch - kFence) / kGuard * kGuard;
    const size_t end = rounded_up(start + row * layout_.pitch + layout_.row_bytes + kFence, kGuard);
    open_pages(parts_.emplace_back(mapping_.subspan(begin, end - begin)));
  }
}

Buffer::Buffer(Buffer&& other) noexcept
    : layout_(other.layout_),
      filler_(other.filler_),
      mapping_(std::exchange(other.mapping_, {})),
      parts_(std::move(other.parts_)),
      data_(other.data_) {}

Buffer::~Buffer() {
  if (mapping_.empty()) return;
  if (!layout_.is_sparse() && mapping_.size() <= kLargestKept + 2 * kGuard) {
    mappings().spare.emplace(mapping_.size(), mapping_.data());
    return;
  }
  mappings().all.erase(mapping_.data());
  munmap(mapping_.data(), mapping_.size());
}

bool Buffer::fences_stand() const {
  const auto is_filler = [&](const std::byte* begin, const std::byte* end) {
    return std::count(begin, end, filler_) == end - begin;
  };
  const size_t bytes = layout_.is_sparse() ? layout_.row_bytes : layout_.span();
  for (size_t i = 0; i < parts_.size(); ++i) {
    const std::byte* start = data_ + i * layout_.pitch;
    if (!is_filler(parts_[i].data(), start) || !is_filler(start + bytes, parts_[i].data() + parts_[i].size()))
      return false;
  }
  for (size_t row = 1; row < layout_.rows && layout_.pitch > layout_.row_bytes && !layout_.is_sparse(); ++row) {
    if (!is_filler(data_ + (row - 1) * layout_.pitch + layout_.row_bytes, data_ + row * layout_.pitch)) return false;
  }
  return true;
}

Whereabouts locate_fault(const void* address) {
  const auto* place = static_cast<const std::byte*>(address);
  const auto next = mappings().all.upper_bound(place);
  if (next == mappings().all.begin() || place >= std::prev(next)->second.end) return Whereabouts::elsewhere;
  return place < std::prev(next)->second.first_page - kGuard ? Whereabouts::far_before_a_tensor
                                                             : Whereabouts::beside_a_tensor;
}

}  // namespace normcheck
