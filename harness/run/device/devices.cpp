#include "harness/run/device/devices.h"

#include <cstring>
#include <utility>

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

}  // namespace

void keep_only_gpu(int index) {
  static bool is_chosen = false;
  if (std::exchange(is_chosen, true)) return;
  const char* given = std::getenv("CUDA_VISIBLE_DEVICES");
  const std::vector<std::string> visible = split(given == nullptr ? "" : given, ',');
  setenv("CUDA_VISIBLE_DEVICES", (index < std::ssize(visible) ? visible[index] : std::to_string(index)).c_str(), 1);
}

Device* device_for(nc_device kind) {
  if (kind == NC_CPU) return nullptr;
  if (kind == NC_EMULATED) {
    static EmulatedDevice emulated;
    return &emulated;
  }
  try {
    static Device* const gpu = open_cuda_device().release();  // it outlives whatever holds its memory
    return gpu;
  } catch (const DeviceError& error) {
    reject("no GPU can be used: {}", error.what());
  }
}

}  // namespace normcheck
