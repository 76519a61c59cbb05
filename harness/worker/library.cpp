#include "harness/worker/library.h"

#include <dlfcn.h>

#include <map>

#include "harness/device/devices.h"
#include "reference/operator/operator.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::string text_of(const char* text) { return text == nullptr ? "" : text; }

const nc_library& open_library(const std::string& path) {
  static std::map<std::string, const nc_library*> opened;
  if (const auto found = opened.find(path); found != opened.end()) return *found->second;

  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) reject("it does not load: {}", dlerror());
  auto* entry = reinterpret_cast<decltype(&normcheck_library)>(dlsym(handle, "normcheck_library"));
  if (entry == nullptr) reject("it exports no function normcheck_library; see normcheck.h");
  const nc_library* library = entry();
  if (library == nullptr) reject("its normcheck_library() returns NULL");
  if (library->abi_version != NC_ABI_VERSION) {
    reject("it has ABI version {}, and this normcheck has version {}", library->abi_version, NC_ABI_VERSION);
  }
  if (library->size < sizeof(nc_library)) reject("its table's size is not sizeof(nc_library)");
  if (text_of(library->name).empty()) reject("its table has no name");
  if (library->kernels == nullptr || library->kernel_count == 0) reject("its table has no kernels");
  return *(opened[path] = library);
}

// The library's nc_kernel may be shorter or longer than ours.
nc_kernel kernel_at(const nc_library& library, size_t index) {
  const size_t size = library.kernels->size;
  if (size < offsetof(nc_kernel, prepare)) reject("its size is not sizeof(nc_kernel)");
  nc_kernel kernel{};
  std::memcpy(&kernel, reinterpret_cast<const char*>(library.kernels) + index * size, std::min(size, sizeof kernel));
  return kernel;
}

KernelInfo describe_kernel(const Backend& backend, const nc_kernel& kernel, size_t index) {
  if (kernel.run == nullptr) reject("it has no run function");
  if (kernel.device > NC_EMULATED) reject("its device is none that this normcheck knows");
  if (!backend.kernels.empty() && (kernel.device == NC_EMULATED) != (backend.kernels[0].device == NC_EMULATED)) {
    reject("emulated kernels need a library of their own");
  }
  const std::string name = text_of(kernel.name);
  KernelInfo info{.name = name.empty() ? backend.name : backend.name + "/" + name,
                  .op = find_operator(text_of(kernel.op)).name,
                  .contract = Contract::parse(text_of(kernel.contract)).text(),
                  .supports = parse_supports(text_of(kernel.supports)),
                  .on_request = kernel.on_request != 0,
                  .device = kernel.device,
                  .path = backend.path,
                  .index = index};
  for (const KernelInfo& other : backend.kernels) {
    if (other.name == info.name && other.op == info.op)
      reject("kernel {} is also {} for {}", other.index, info.name, info.op);
  }
  return info;
}

}  // namespace

Backend describe_library(const std::string& path) {
  const nc_library& library = open_library(path);
  Backend backend{.name = library.name, .version = text_of(library.version), .path = path};
  for (size_t i = 0; i < library.kernel_count; ++i) {
    backend.kernels.push_back(
        at(fmt::format("kernel {}", i), [&] { return describe_kernel(backend, kernel_at(library, i), i); }));
  }
  for (const KernelInfo& kernel : backend.kernels) {
    const Device* device = device_for(kernel.device);
    if (device != nullptr) std::tie(backend.device, backend.gpus) = std::pair(device->name(), device->count());
  }
  return backend;
}

nc_kernel load_kernel(const KernelInfo& info) {
  return at(info.path, [&] {
    const nc_library& library = open_library(info.path);
    if (info.index >= library.kernel_count || text_of(kernel_at(library, info.index).op) != info.op) {
      reject("it has changed during the run");
    }
    return kernel_at(library, info.index);
  });
}

std::vector<std::string> parse_supports(std::string_view text) {
  static const std::vector<std::string> known = features();
  std::vector<std::string> names = split(text, ',');
  std::erase(names, "");
  for (const std::string& name : names) {
    if (!contains(known, name)) reject_name("feature in supports", name, known);
  }
  return names;
}

}  // namespace normcheck
