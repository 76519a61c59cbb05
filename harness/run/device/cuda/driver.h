// The part of CUDA's driver API that the harness uses. It is declared here and looked up at run time, so that a build
// needs no Toolkit, and works with any driver from CUDA 11.4 on. The tests' mock is built from the Toolkit's own
// header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace normcheck::cuda {

using Status = int;
using Handle = void*;  // of a context, a stream, an event or a graph
using Address = uint64_t;

inline constexpr Status kOutOfMemory = 2;
inline constexpr Status kNotReady = 600;

// Such a stream takes turns with the default one. Many kernels launch there, between copies that go on the given one.
inline constexpr unsigned kBlocking = 0;

// Throws DeviceError unless it is success.
void check(Status status);
// Throws DeviceError if there is no driver, or it lacks the function.
void* look_up(const char* name);

template <class... Arguments>
class Function {
 public:
  constexpr explicit Function(const char* name) : name_(name) {}

  [[nodiscard]] Status attempt(Arguments... arguments) const {
    if (address_ == nullptr) address_ = look_up(name_);
    return reinterpret_cast<Status (*)(Arguments...)>(address_)(arguments...);
  }
  void operator()(Arguments... arguments) const { check(attempt(arguments...)); }

 private:
  const char* name_;
  mutable void* address_ = nullptr;
};

struct Location {
  int type = 1;  // a device
  int device = 0;
};

struct AllocationProperties {
  int type = 1;  // pinned
  int handle_types = 0;
  Location location;
  void* for_windows = nullptr;
  uint64_t flags = 0;
};

struct Access {
  Location location;
  int flags = 3;  // to read and write
};

enum class Attribute { l2_bytes = 38, maps_memory = 102 };

inline const Function<unsigned> init("cuInit");
inline const Function<int*> device_count("cuDeviceGetCount");
inline const Function<char*, int, int> device_name("cuDeviceGetName");
inline const Function<char*, int, int> device_bus("cuDeviceGetPCIBusId");
inline const Function<int*, Attribute, int> device_attribute("cuDeviceGetAttribute");
inline const Function<Handle*, int> retain_context("cuDevicePrimaryCtxRetain");
inline const Function<Handle*> get_context("cuCtxGetCurrent");
inline const Function<Handle> set_context("cuCtxSetCurrent");
inline const Function<> synchronize("cuCtxSynchronize");

inline const Function<Address*, size_t> allocate("cuMemAlloc_v2");
inline const Function<Address> release("cuMemFree_v2");
inline const Function<const void*, const void*, size_t, Handle> copy("cuMemcpyAsync");
inline const Function<Address, unsigned char, size_t, Handle> fill("cuMemsetD8Async");
inline const Function<size_t*, const AllocationProperties*, int> page_size("cuMemGetAllocationGranularity");
inline const Function<Address*, size_t, size_t, Address, uint64_t> reserve_addresses("cuMemAddressReserve");
inline const Function<Address, size_t> free_addresses("cuMemAddressFree");
inline const Function<uint64_t*, size_t, const AllocationProperties*, uint64_t> create_pages("cuMemCreate");
inline const Function<uint64_t> release_pages("cuMemRelease");
inline const Function<Address, size_t, size_t, uint64_t, uint64_t> map("cuMemMap");
inline const Function<Address, size_t> unmap("cuMemUnmap");
inline const Function<Address, size_t, const Access*, size_t> set_access("cuMemSetAccess");

inline const Function<Handle*, unsigned> create_stream("cuStreamCreate");
inline const Function<Handle, void (*)(void*), void*> launch_on_host("cuLaunchHostFunc");
inline const Function<Handle*, unsigned> create_event("cuEventCreate");
inline const Function<Handle, Handle> record_event("cuEventRecord");
inline const Function<Handle> query_event("cuEventQuery");
inline const Function<float*, Handle, Handle> milliseconds_between("cuEventElapsedTime");

inline const Function<Handle, int> begin_capture("cuStreamBeginCapture_v2");
inline const Function<Handle, Handle*> end_capture("cuStreamEndCapture");
inline const Function<Handle, Handle*, size_t*> graph_nodes("cuGraphGetNodes");
inline const Function<Handle*, Handle, uint64_t> instantiate_graph("cuGraphInstantiateWithFlags");
inline const Function<Handle, Handle> launch_graph("cuGraphLaunch");
inline const Function<Handle> destroy_graph("cuGraphDestroy");
inline const Function<Handle> destroy_executable("cuGraphExecDestroy");

}  // namespace normcheck::cuda
