#include "harness/run/call/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <new>
#include <ranges>
#include <utility>

namespace normcheck {
namespace {

constexpr size_t kLine = 64;
constexpr size_t kFence = 256;
constexpr size_t kGuard = 64 << 10;  // a multiple of every page size
constexpr size_t kLargestSmall = 4 << 20;
constexpr size_t kMostKeptOfLarge = 80 << 20;

struct Mappings {
  struct Entry {
    const std::byte* end;
    const std::byte* first_page;
  };

  std::map<const std::byte*, Entry> all;
  // Fresh pages cost more than most cases do, so mappings are used again: small ones always, and large ones
  // until one of another size is needed.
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

void unmap(std::span<std::byte> mapping) {
  mappings().all.erase(mapping.data());
  munmap(mapping.data(), mapping.size());
}

auto large_spares() {
  return std::ranges::subrange(mappings().spare.upper_bound(kLargestSmall + 2 * kGuard), mappings().spare.end());
}

void drop_large_spares() {
  const auto spares = large_spares();
  for (const auto& [size, start] : spares) unmap({start, size});
  mappings().spare.erase(spares.begin(), spares.end());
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
  for_each_fence([&](std::span<std::byte> fence) { std::ranges::fill(fence, filler); });
}

void Buffer::lay_out_dense() {
  const size_t before = layout_.flush == Flush::start ? 0 : kFence;
  const size_t used =
      before + rounded_up(layout_.offset + layout_.span(), kLine) + (layout_.flush == Flush::end ? 0 : kFence);
  const size_t size = used <= kLargestSmall ? std::bit_ceil(std::max(used, kGuard)) : rounded_up(used, kGuard);
  if (const auto spare = mappings().spare.extract(size + 2 * kGuard)) {
    mapping_ = {spare.mapped(), spare.key()};
  } else {
    if (size > kLargestSmall) drop_large_spares();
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
  size_t kept = mapping_.size();
  for (const auto& spare : large_spares()) kept += spare.first;
  if (!layout_.is_sparse() && (mapping_.size() <= kLargestSmall + 2 * kGuard || kept <= kMostKeptOfLarge)) {
    mappings().spare.emplace(mapping_.size(), mapping_.data());
  } else {
    unmap(mapping_);
  }
}

void Buffer::for_each_fence(const std::function<void(std::span<std::byte>)>& use) const {
  const size_t bytes = layout_.is_sparse() ? layout_.row_bytes : layout_.span();
  for (size_t i = 0; i < parts_.size(); ++i) {
    std::byte* start = data_ + i * layout_.pitch;
    use({parts_[i].data(), start});
    use({start + bytes, parts_[i].data() + parts_[i].size()});
  }
  for (size_t row = 1; row < layout_.rows && layout_.pitch > layout_.row_bytes && !layout_.is_sparse(); ++row)
    use({data_ + (row - 1) * layout_.pitch + layout_.row_bytes, data_ + row * layout_.pitch});
}

bool Buffer::fences_stand() const {
  bool stand = true;
  for_each_fence([&](std::span<std::byte> fence) { stand &= std::ranges::count(fence, filler_) == std::ssize(fence); });
  return stand;
}

FaultPlace locate_fault(const void* address) {
  const auto* place = static_cast<const std::byte*>(address);
  const auto next = mappings().all.upper_bound(place);
  if (next == mappings().all.begin() || place >= std::prev(next)->second.end) return FaultPlace::elsewhere;
  return place < std::prev(next)->second.first_page - kGuard ? FaultPlace::far_before_a_tensor
                                                             : FaultPlace::beside_a_tensor;
}

}  // namespace normcheck
