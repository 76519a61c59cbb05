#include "harness/run/call/library.h"

#include <dlfcn.h>

#include <fmt/format.h>

#include <map>

#include "harness/run/call/float_mode.h"
#include "harness/run/device/devices.h"
#include "reference/description/operator.h"
#include "support/input_error.h"
#include "support/machine.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::string text_of(const char* text) { return text == nullptr ? "" : valid_utf8(text); }

std::map<std::string, nc_library> opened;
Opener foreign_opener = nullptr;

const nc_library* table_at(const std::string& path) {
  if (foreign_opener != nullptr) {
    std::array<char, 4096> error{};
    const nc_library* library = foreign_opener(path.c_str(), error.data(), error.size());
    if (library == nullptr) reject("{}", error.data());
    return library;
  }
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) reject("it does not load: {}", dlerror());
  auto* entry = reinterpret_cast<decltype(&normcheck_library)>(dlsym(handle, "normcheck_library"));
  if (entry == nullptr) reject("it exports no function normcheck_library; see normcheck.h");
  return entry();
}

// A library's struct may be shorter or longer than ours. What it lacks is zero.
template <class Struct>
Struct grown(const void* theirs, size_t size) {
  Struct ours{};
  std::memcpy(&ours, theirs, std::min(size, sizeof ours));
  return ours;
}

const nc_library& keep_table(const std::string& path, const nc_library* library) {
  if (library == nullptr) reject("its normcheck_library() returns NULL");
  if (library->abi_version != NC_ABI_VERSION) {
    reject("it has ABI version {}, and this normcheck has version {}", library->abi_version, NC_ABI_VERSION);
  }
  if (library->size < offsetof(nc_library, isa)) reject("its table's size is not sizeof(nc_library)");
  if (text_of(library->name).empty()) reject("its table has no name");
  if (library->kernels == nullptr || library->kernel_count == 0) reject("its table has no kernels");
  return opened[path] = grown<nc_library>(library, library->size);
}

const nc_library& open_library(const std::string& path) {
  const auto found = opened.find(path);
  if (found != opened.end()) return found->second;
  const FloatMode mode;  // a library built with -ffast-math may change it as it loads
  return keep_table(path, table_at(path));
}

std::vector<SavedTensor> weights_of(const nc_kernel& kernel, const Operator& op) {
  std::vector<SavedTensor> weights;
  for (const nc_tensor* const* next = kernel.weights; next != nullptr && *next != nullptr; ++next) {
    const nc_tensor& given = **next;
    const Tensor& tensor = require_named(possible_tensors(op), "tensor", text_of(given.name));
    if (tensor.is_output || tensor.extent != Tensor::Extent::shared) reject("{} cannot be built in", tensor.name);
    if (given.data == nullptr || given.rows < 1 || given.cols < 1) reject("{} has no data", tensor.name);
    const Format& type = format(text_of(given.dtype));
    weights.push_back({tensor.name,
                       std::string(type.name),
                       {given.rows, given.cols},
                       std::string(static_cast<const char*>(given.data), given.rows * given.cols * type.bytes)});
  }
  return weights;
}

nc_kernel kernel_at(const nc_library& library, size_t index) {
  const size_t size = library.kernels->size;
  if (size < offsetof(nc_kernel, prepare)) reject("its size is not sizeof(nc_kernel)");
  return grown<nc_kernel>(reinterpret_cast<const char*>(library.kernels) + index * size, size);
}

// Of the operators with this name, one among `ops` comes first, and of those the latest.
const Operator& operator_named(const std::string& name, const std::vector<std::string>& ops) {
  for (const Operator& op : operators() | std::views::reverse) {
    if (op.plain_name() == name && (contains(ops, op.name) || contains(ops, op.forward))) return op;
  }
  try {
    return find_operator(name);
  } catch (const InputError& error) {
    reject("{}; a formula of your own is given with --op FILE.toml", error.what());
  }
}

KernelInfo describe_kernel(const Backend& backend, const nc_kernel& kernel, size_t index,
                           const std::vector<std::string>& ops) {
  if (kernel.run == nullptr) reject("it has no run function");
  if (kernel.device > NC_EMULATED) reject("its device is none that this normcheck knows");
  if (!backend.kernels.empty() && (kernel.device == NC_EMULATED) != (backend.kernels[0].device == NC_EMULATED)) {
    reject("emulated kernels need a library of their own");
  }
  const std::string name = text_of(kernel.name);
  const Operator& op = operator_named(text_of(kernel.op), ops);
  const DeclarationText declared{text_of(kernel.contract),   text_of(kernel.where),    text_of(kernel.options),
                                 text_of(kernel.types),      text_of(kernel.supports), text_of(kernel.overwrites),
                                 text_of(kernel.accumulates)};
  KernelInfo info{.name = name.empty() ? backend.name : backend.name + "/" + name,
                  .op = op.name,
                  .declared = Declaration::parse(declared, op),
                  .weights = at("weights", [&] { return weights_of(kernel, op); }),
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

Backend describe_library(const std::string& path, const std::vector<std::string>& ops) {
  const nc_library& library = open_library(path);
  Backend backend{.name = text_of(library.name), .version = text_of(library.version), .path = path};
  backend.isa = library.isa == nullptr ? instruction_sets() : split(library.isa, ',');
  for (size_t i = 0; i < library.kernel_count; ++i) {
    backend.kernels.push_back(
        at(fmt::format("kernel {}", i), [&] { return describe_kernel(backend, kernel_at(library, i), i, ops); }));
  }
  for (KernelInfo& kernel : backend.kernels) {
    kernel.untimed = kernel.device == NC_EMULATED ? "emulated" : text_of(library.untimed);
    for (const FormulaText& formula : formulas_of({kernel.op})) add_once(backend.formulas, formula);
    const std::shared_ptr<Device> device = device_for(kernel.device);
    if (device != nullptr) std::tie(backend.device, backend.gpus) = std::pair(device->name(), device->count());
  }
  if (!text_of(library.unavailable).empty()) reject("{}", text_of(library.unavailable));
  return backend;
}

nc_kernel load_kernel(const KernelInfo& info) {
  return at(info.path, [&] {
    const nc_library& library = open_library(info.path);
    const std::array names = {info.op, find_operator(info.op).plain_name()};
    if (info.index >= library.kernel_count || !contains(names, text_of(kernel_at(library, info.index).op))) {
      reject("it has changed during the run");
    }
    return kernel_at(library, info.index);
  });
}

LocalLibrary::LocalLibrary(const nc_library* library) : path(fmt::format("library at {}", fmt::ptr(this))) {
  keep_table(path, library);
}

LocalLibrary::~LocalLibrary() { opened.erase(path); }

void open_libraries_with(Opener opener) { foreign_opener = opener; }

}  // namespace normcheck
