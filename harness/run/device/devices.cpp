#include "harness/run/device/devices.h"

#include <cstring>

#include "harness/run/device/cuda/cuda_device.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

// Its memory is the host's but apart, so an emulated kernel goes through every step that one on a GPU does.
class EmulatedDevice : public Device {
 public:
  [[nodiscard]] int count() const override { return 0; }
  [[nodiscard]] std::string name() const override { return "emulated on the CPU"; }
  [[nodiscard]] void* stream() const override { return nullptr; }
  DeviceMemory allocate(size_t size, Flush flush) override {
    const auto buffer = std::make_shared<Buffer>(Layout{1, size, size, 0, flush}, std::byte{0});
    return {buffer, buffer->data()};
  }
  void copy(std::byte* to, const std::byte* from, size_t size) override { std::memcpy(to, from, size); }
  void finish() override {}
  DeviceTime time(const std::function<bool()>& /*launch*/, bool /*cold*/) override {
    throw std::logic_error("an emulated kernel was timed");
  }
};

Device& gpu() try {
  static Device* const only = open_cuda_device().release();  // it outlives whatever holds its memory
  return *only;
} catch (const DeviceError& error) {
  reject("no GPU can be used: {}", error.what());
}

}  // namespace

std::string setting_for_gpu(int index) {
  const char* given = std::getenv("CUDA_VISIBLE_DEVICES");
  const std::vector<std::string> visible = split(given == nullptr ? "" : given, ',');
  return "CUDA_VISIBLE_DEVICES=" + (index < std::ssize(visible) ? visible[index] : std::to_string(index));
}

std::shared_ptr<Device> device_for(nc_device kind) {
  if (kind == NC_CPU) return nullptr;
  if (kind == NC_EMULATED) return std::make_shared<EmulatedDevice>();
  static std::weak_ptr<Device> entered;
  std::shared_ptr<Device> held = entered.lock();
  if (held != nullptr) return held;
  gpu().enter();
  entered = held = {&gpu(), std::mem_fn(&Device::leave)};
  return held;
}

}  // namespace normcheck
