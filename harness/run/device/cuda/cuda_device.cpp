#include "harness/run/device/cuda/cuda_device.h"

#include <array>
#include <bit>
#include <optional>

#include "harness/run/device/cuda/timer.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

class CudaDevice : public Device {
 public:
  CudaDevice() {
    cuda::init(0);
    cuda::device_count(&count_);
    cuda::device_name(name_.data(), name_.size(), 0);
    cuda::retain_context(&context_, 0);
    int maps_memory = 0;
    cuda::device_attribute(&maps_memory, cuda::Attribute::maps_memory, 0);
    if (maps_memory != 0) cuda::page_size(&page_, &properties_, 0);
    CudaDevice::enter();
    const cuda::Status status = cuda::create_stream.attempt(&stream_, cuda::kBlocking);
    CudaDevice::leave();
    cuda::check(status);
  }

  [[nodiscard]] int count() const override { return count_; }
  [[nodiscard]] std::string name() const override { return name_.data(); }
  [[nodiscard]] void* stream() const override { return stream_; }

  void enter() override {
    cuda::get_context(&callers_context_);
    cuda::set_context(context_);
  }

  void leave() override { std::ignore = cuda::set_context.attempt(callers_context_); }

  DeviceMemory allocate(size_t size, Flush flush) override {
    if (flush != Flush::none && page_ != 0) return between_unmapped_pages(size, flush);
    cuda::Address address = 0;
    require_room(cuda::allocate.attempt(&address, size), size);
    return {std::bit_cast<std::byte*>(address), [=](std::byte*) { std::ignore = cuda::release.attempt(address); }};
  }

  void copy(std::byte* to, const std::byte* from, size_t size) override {
    if (size > 0) cuda::copy(to, from, size, stream_);
  }

  void finish() override {
    cuda::set_context(context_);  // a kernel may have chosen another GPU
    cuda::synchronize();
  }

  DeviceTime time(const std::function<bool()>& launch, bool cold) override {
    if (!timer_) timer_.emplace(stream_);
    return timer_->time(launch, cold);
  }

 private:
  void require_room(cuda::Status status, size_t size) const {
    if (status == cuda::kOutOfMemory)
      reject("{} has no room for {:.1f} GiB more", name(), static_cast<double>(size) * 0x1p-30);
    cuda::check(status);
  }

  DeviceMemory between_unmapped_pages(size_t size, Flush flush) {
    const size_t mapped = std::max((size + page_ - 1) / page_, size_t{1}) * page_;
    const size_t reserved = mapped + 2 * page_;
    uint64_t pages = 0;
    cuda::Address first = 0;
    require_room(cuda::create_pages.attempt(&pages, mapped, &properties_, 0), size);
    cuda::reserve_addresses(&first, reserved, 0, 0, 0);
    const cuda::Address start = first + page_;
    const cuda::Access access;
    cuda::map(start, mapped, 0, pages, 0);
    cuda::release_pages(pages);  // they stay for as long as they are mapped
    cuda::set_access(start, mapped, &access, 1);
    return {std::bit_cast<std::byte*>(flush == Flush::start ? start : start + mapped - size), [=](std::byte*) {
              std::ignore = cuda::synchronize.attempt();
              std::ignore = cuda::unmap.attempt(start, mapped);
              std::ignore = cuda::free_addresses.attempt(first, reserved);
            }};
  }

  int count_ = 0;
  std::array<char, 256> name_{};
  cuda::Handle context_ = nullptr;
  cuda::Handle callers_context_ = nullptr;
  cuda::Handle stream_ = nullptr;
  cuda::AllocationProperties properties_;
  size_t page_ = 0;  // 0 if the device cannot map memory by hand
  std::optional<cuda::Timer> timer_;
};

}  // namespace

std::unique_ptr<Device> open_cuda_device() { return std::make_unique<CudaDevice>(); }

}  // namespace normcheck
