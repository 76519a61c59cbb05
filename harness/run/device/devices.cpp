#include "harness/run/device/devices.h"

#include <dlfcn.h>

#include <cstring>

#include "support/files/text_file.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

int chosen_gpu = 0;

// Its memory is the host's but apart, so an emulated kernel goes through every step that one on a GPU does.
class EmulatedDevice : public Device {
 public:
  [[nodiscard]] int count() const override { return 0; }
  [[nodiscard]] std::string name() const override { return "emulated on the CPU"; }
  [[nodiscard]] void* stream() const override { return nullptr; }
  std::byte* allocate(size_t size) override {
    return static_cast<std::byte*>(std::aligned_alloc(256, (size + 255) / 256 * 256));
  }
  void release(std::byte* memory) noexcept override { std::free(memory); }
  void copy(std::byte* to, const std::byte* from, size_t size) override { std::memcpy(to, from, size); }
  void finish() override {}
  double time(const std::function<bool()>& /*launch*/, bool /*cold*/) override {
    throw std::logic_error("an emulated kernel was timed");
  }
  [[nodiscard]] bool was_throttled() const override { return false; }
};

Device* open_gpu() {
  const std::filesystem::path path = program_folder() / "devices" / "cuda.so";
  if (!std::filesystem::exists(path)) reject("there was no GPU, or no CUDA Toolkit, when normcheck was built");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) reject("{}", dlerror());
  try {
    return reinterpret_cast<decltype(&normcheck_open_device)>(dlsym(library, "normcheck_open_device"))(chosen_gpu);
  } catch (const DeviceError& error) {
    reject("no GPU can be used: {}", error.what());
  }
}

}  // namespace

void choose_gpu(int index) { chosen_gpu = index; }

Device* device_for(nc_device kind) {
  if (kind == NC_CPU) return nullptr;
  if (kind == NC_EMULATED) {
    static EmulatedDevice emulated;
    return &emulated;
  }
  static Device* const gpu = open_gpu();
  return gpu;
}

DeviceMemory::DeviceMemory(Device& device, size_t size) : device_(device), data_(device.allocate(size)) {
  if (data_ == nullptr)
    reject("{} has no room for {:.1f} GiB more", device.name(), static_cast<double>(size) * 0x1p-30);
}

}  // namespace normcheck
